package oracle

import (
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// A family describes commands by templates, in which
//
//	{name}       is a word from the vocabulary, alone or within an argument
//	( a | b c )  is one of the alternatives
//	[ a | b c ]  is one of them or nothing
//	...          repeats what precedes it up to three times
//	;            separates commands, which are then sent as they are, without probes
//
// A template that is listed twice is drawn twice as often.
type family struct {
	name      string
	templates []string
	// words and probes are shared with all other families.
	words  map[string]word
	probes map[string]probe // By lower-case name: "get", "xinfo|stream".
}

// A word makes one argument.
type word func(g *generator) string

var (
	families   = map[string][]string{}
	vocabulary = map[string]word{}
	probes     = map[string]probe{}
	// keyNames is the whole keyspace.
	keyNames []string
)

func register(f family) {
	families[f.name] = f.templates
	for name, w := range f.words {
		if vocabulary[name] != nil {
			panic("word defined twice: " + name)
		}
		vocabulary[name] = w
	}
	maps.Copy(probes, f.probes)
}

func familyNames() []string { return slices.Sorted(maps.Keys(families)) }

func (g *generator) pick[T any](choices []T) T { return choices[g.IntN(len(choices))] }

func oneOf(choices ...string) word {
	return func(g *generator) string { return g.pick(choices) }
}

// keysNamed draws a family's own keys and now and then another's, which probably holds another type.
func keysNamed(names ...string) word {
	keyNames = append(keyNames, names...)
	return func(g *generator) string {
		if g.IntN(25) == 0 {
			return g.pick(keyNames)
		}
		return g.pick(names)
	}
}

// junk holds no small positive number, which might become a time to live that
// runs out in the middle of a comparison.
var junk = []string{"", "x", "-1", "0", "1.5", "01", " 1", "9223372036854775807", "-9223372036854775808", "99999999999999999999"}

type generator struct {
	*rand.Rand
	family string // Any other name mixes them all evenly.
	serial int    // Counts the steps, for words that must rise or be unique.
}

func newGenerator(family string, seed uint64) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(family))))), family: family}
}

// next returns the arguments of a step.
func (g *generator) next() []string {
	g.serial++
	templates := families[g.family]
	if templates == nil || g.IntN(12) == 0 {
		templates = families[g.pick(familyNames())]
	}
	template := g.pick(templates)
	args := g.expand(nil, parseTemplate(template))
	if g.IntN(7) == 0 && !strings.Contains(template, separator) {
		args = g.spoil(args)
	}
	return args
}

func (g *generator) spoil(args []string) []string {
	at := 1 + g.IntN(len(args))
	switch choice := g.IntN(6); {
	case at == len(args) || choice == 0:
		return slices.Insert(args, at, g.pick(junk))
	case choice == 1:
		return args[:at]
	case choice == 2:
		return slices.Delete(args, at, at+1)
	case choice == 3:
		args[0], args[at] = strings.ToLower(args[0]), strings.ToLower(args[at])
	default:
		args[at] = g.pick(junk)
	}
	return args
}

const separator = ";"

// A term is an argument, or a choice between sequences of terms.
type term struct {
	text              string
	choices           [][]term
	optional, repeats bool
}

var (
	tokenPattern       = regexp.MustCompile(`\.\.\.|[][()|]|(?:[^][()|. ]|\.\b)+`)
	placeholderPattern = regexp.MustCompile(`\{[\w-]+\}`)
	parsedTemplates    = map[string][]term{}
)

func parseTemplate(template string) []term {
	if parsedTemplates[template] == nil {
		choices, _ := parseChoices(tokenPattern.FindAllString(template, -1))
		parsedTemplates[template] = choices[0]
	}
	return parsedTemplates[template]
}

// parseChoices stops after the bracket that closes them.
func parseChoices(tokens []string) (choices [][]term, rest []string) {
	var terms []term
	for len(tokens) > 0 {
		token := tokens[0]
		switch tokens = tokens[1:]; token {
		case ")", "]":
			return append(choices, terms), tokens
		case "|":
			choices, terms = append(choices, terms), nil
		case "...":
			terms[len(terms)-1].repeats = true
		case "(", "[":
			group := term{optional: token == "["}
			group.choices, tokens = parseChoices(tokens)
			terms = append(terms, group)
		default:
			terms = append(terms, term{text: token})
		}
	}
	return append(choices, terms), nil
}

func (g *generator) expand(args []string, terms []term) []string {
	for _, t := range terms {
		times := 1
		if t.repeats {
			times += g.IntN(3)
		}
		for range times {
			switch {
			case t.choices == nil:
				args = append(args, placeholderPattern.ReplaceAllStringFunc(t.text, g.word))
			case !t.optional || g.IntN(2) == 0:
				args = g.expand(args, g.pick(t.choices))
			}
		}
	}
	return args
}

func (g *generator) word(placeholder string) string {
	w := vocabulary[strings.Trim(placeholder, "{}")]
	if w == nil {
		panic("no such word: " + placeholder)
	}
	return w(g)
}
