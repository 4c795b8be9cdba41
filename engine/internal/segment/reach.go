package segment

// Reach says which keys of other segments would be out of date without some
// records. It has bit t for changes to values of type t, and bit 0 for retimes.
// Puts and deletes have none, once the manifest lists what they superseded.
type Reach uint8

// ReachesAll is the reach of records of which nothing is known.
const ReachesAll Reach = 0xff

// Reach is that of one record.
func (r *Record) Reach() Reach {
	switch r.Kind {
	case Change:
		return 1 << r.Type
	case Retime:
		return 1
	}
	return 0
}

// Includes reports whether keys of a type are within the reach.
func (r Reach) Includes(valueType uint8) bool { return r&(1|1<<valueType) != 0 }
