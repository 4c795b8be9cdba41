package collection

// An Allowance asks for the memory of a collection that is built from others, as it grows.
type Allowance struct {
	Source interface{ MakeRoom(bytes int) error }
	// Err is the refusal, after which the collection is incomplete and of no use.
	Err error

	grantedBytes int
}

const stepBytes = 64 << 10

// Allows reports whether what now holds so many bytes may go on growing.
func (a *Allowance) Allows(bytes int) bool {
	if bytes > a.grantedBytes+stepBytes && a.Err == nil {
		step := max(bytes/8, stepBytes)
		a.grantedBytes, a.Err = bytes+step-stepBytes, a.Source.MakeRoom(step)
	}
	return a.Err == nil
}
