package engine

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"slices"

	"kvsidecar/engine/internal/offheap"
	"kvsidecar/engine/list"
	"kvsidecar/engine/number"
)

// ErrNotSortable refuses a numeric sort by something that is no number.
var ErrNotSortable = errors.New("not a number to sort by")

// SortOptions are those of Redis's SORT.
type SortOptions struct {
	// By is a pattern for Follow that gives each element's weight. If it is nil
	// the element is its own weight, and if it has no star nothing is sorted.
	By         []byte
	Alpha      bool // compare bytes, not numbers
	Descending bool
	// Repeatable sorts a set by its bytes even when By says not to sort.
	Repeatable bool
	Offset     int
	Count      int // negative: all
}

type sortItem struct {
	element []byte
	weight  []byte // in a sort by the bytes that a pattern names
	score   float64
}

// Sort returns the elements of a list, set or sorted set in order. A pattern
// with a star needs AllKeys.
func (tx *Tx) Sort(k Key, opts SortOptions) ([][]byte, error) {
	kind := tx.Info(k).Type
	unsorted := opts.By != nil && !bytes.ContainsRune(opts.By, '*')
	if unsorted && kind == TypeSet && opts.Repeatable {
		unsorted, opts.Alpha, opts.By = false, true, nil
	}
	elements, err := tx.elements(k, kind)
	switch {
	case err != nil:
		return nil, err
	case !unsorted:
		if err := tx.sortElements(k.NS, elements, opts); err != nil {
			return nil, err
		}
	case opts.Descending && kind != TypeSet:
		slices.Reverse(elements)
	}
	elements = elements[min(max(opts.Offset, 0), len(elements)):]
	if opts.Count >= 0 {
		elements = elements[:min(opts.Count, len(elements))]
	}
	return elements, nil
}

// sortBytes is what a sort takes for each element.
var sortBytes = offheap.SizeOf[[]byte]() + offheap.SizeOf[sortItem]()

func (tx *Tx) elements(k Key, kind Type) ([][]byte, error) {
	var (
		all   iter.Seq[[]byte]
		count int
	)
	switch kind {
	case TypeSet:
		s, err := tx.Members(k)
		if all, count = s.All, s.Len(); err != nil {
			return nil, err
		}
	case TypeSortedSet:
		z, err := tx.SortedSet(k)
		if err != nil {
			return nil, err
		}
		count = z.Len()
		all = func(yield func([]byte) bool) {
			z.Range(0, count, false)(func(member []byte, _ float64) bool { return yield(member) })
		}
	default:
		l, err := tx.List(k)
		if all, count = l.Range(0, l.Len(), list.Head), l.Len(); err != nil {
			return nil, err
		}
	}
	if err := tx.MakeRoom(count * sortBytes); err != nil {
		return nil, err
	}
	return slices.AppendSeq(make([][]byte, 0, count), all), nil
}

func (tx *Tx) sortElements(ns Namespace, elements [][]byte, opts SortOptions) error {
	items := make([]sortItem, len(elements))
	for i, element := range elements {
		item, err := tx.weigh(ns, element, opts)
		if err != nil {
			return err
		}
		items[i] = item
	}
	slices.SortFunc(items, func(a, b sortItem) int {
		if opts.Descending {
			a, b = b, a
		}
		if order := cmp.Compare(a.score, b.score); order != 0 {
			return order
		}
		return cmp.Or(bytes.Compare(a.weight, b.weight), bytes.Compare(a.element, b.element))
	})
	for i := range items {
		elements[i] = items[i].element
	}
	return nil
}

func (tx *Tx) weigh(ns Namespace, element []byte, opts SortOptions) (sortItem, error) {
	item, weight := sortItem{element: element}, element
	if opts.By != nil {
		var found bool
		var err error
		if weight, found, err = tx.Follow(ns, opts.By, element); !found {
			item.score = missingScore(opts)
			return item, err
		}
	}
	switch {
	case opts.Alpha && opts.By != nil:
		item.weight = weight
	case !opts.Alpha && len(weight) > 0:
		var ok bool
		if item.score, ok = number.ParseFloat(bytes.TrimLeft(weight, " \t\n\v\f\r")); !ok {
			return item, ErrNotSortable
		}
	}
	return item, nil
}

// missingScore places an element without a weight: as zero among numbers, and
// before even the empty string among strings.
func missingScore(opts SortOptions) float64 {
	if opts.Alpha {
		return -1
	}
	return 0
}

// Follow looks up what a SORT pattern names for an element. "#" is the element
// itself. Otherwise the element replaces the first star to name a string or,
// with "->field" after the star, a field of a hash.
func (tx *Tx) Follow(ns Namespace, pattern, element []byte) (value []byte, found bool, err error) {
	if string(pattern) == "#" {
		return element, true, nil
	}
	name, field, starred := followed(pattern, element)
	if !starred {
		return nil, false, nil
	}
	if field != nil {
		h, err := tx.Hash(tx.Key(ns, name))
		value, found = h.Get(field)
		return value, found, unlessWrongType(err)
	}
	item, err := tx.Get(tx.Key(ns, name))
	return item.Value, err == nil && item.Exists(), unlessWrongType(err)
}

// followed is the key that a pattern names for an element, and the field if it has one.
func followed(pattern, element []byte) (name, field []byte, starred bool) {
	prefix, suffix, starred := bytes.Cut(pattern, []byte("*"))
	if stem, field, _ := bytes.Cut(suffix, []byte("->")); len(field) > 0 {
		return slices.Concat(prefix, element, stem), field, starred
	}
	return slices.Concat(prefix, element, suffix), nil, starred
}

// LoadForSort continues Begin, for the keys that a sort's patterns will name. It
// needs AllKeys. With an error, the transaction has ended.
func (tx *Tx) LoadForSort(k Key, opts SortOptions, gets [][]byte) error {
	s, cold := tx.session, false
	for i := range tx.store.shards {
		cold = cold || tx.store.shards[i].hasColdKeys()
	}
	if cold && s.sortRounds < maxLoadRounds {
		reading := tx.reading
		tx.reading = false
		if err := tx.loadForSort(k, opts, gets); err != nil {
			if s.sortRounds++; !errors.Is(err, ErrWait) {
				s.sortRounds = 0
			}
			return err
		}
		tx.reading = reading
	}
	s.sortRounds = 0
	return nil
}

// loadForSort leaves a bad source or weight for the sort itself to report.
func (tx *Tx) loadForSort(k Key, opts SortOptions, gets [][]byte) error {
	elements, _ := tx.elements(k, tx.Info(k).Type)
	if opts.Count < 0 || len(gets) == 0 {
		return tx.loadFollowed(k.NS, elements, append(slices.Clip(gets), opts.By)...)
	}
	// Only the elements within the limit are followed further.
	if err := tx.loadFollowed(k.NS, elements, opts.By); err != nil {
		return err
	}
	elements, _ = tx.Sort(k, opts)
	return tx.loadFollowed(k.NS, elements, gets...)
}

func (tx *Tx) loadFollowed(ns Namespace, elements [][]byte, patterns ...[]byte) error {
	var keys []Key
	for _, pattern := range patterns {
		for _, element := range elements {
			name, field, starred := followed(pattern, element)
			if !starred {
				break
			}
			k := tx.Key(ns, name)
			if t := tx.Info(k).Type; t == TypeHash && field != nil || t == TypeString && field == nil {
				keys = append(keys, k)
			}
		}
	}
	_, err := tx.session.loadAndBegin(tx, keys)
	return err
}

func unlessWrongType(err error) error {
	if errors.Is(err, ErrWrongType) {
		return nil
	}
	return err
}
