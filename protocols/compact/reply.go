package compact

import (
	"strconv"

	"kvsidecar/engine"
)

// reply appends one reply to out.
type reply struct {
	out    []byte
	tagged bool
	tag    uint32
}

func (r *reply) begin(letter byte) { r.out = append(r.out, letter) }

func (r *reply) word(letter byte) { r.out = append(r.out, ' ', letter) }

func (r *reply) number(n int) {
	if n >= 100 && n < 1000 { // Many lengths are, and strconv is quick only below 100.
		r.out = append(r.out, ' ', byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
		return
	}
	r.out = strconv.AppendInt(append(r.out, ' '), int64(n), 10)
}

// ttl adds the seconds left, if there is a deadline.
func (r *reply) ttl(tx *engine.Tx, deadlineMs int64) {
	if deadlineMs != 0 {
		r.number(int(max(deadlineMs-tx.NowMs(), 0) / 1000))
	}
}

// end closes the header and adds the body.
func (r *reply) end(body []byte) {
	if r.tagged {
		r.number(int(r.tag))
	}
	r.out = append(append(r.out, '\n'), body...)
}

// status is a whole reply of one letter.
func (r *reply) status(letter byte) {
	r.begin(letter)
	r.end(nil)
}

// letterIf gives the letter of success, or N.
func letterIf(ok bool, letter byte) byte {
	if ok {
		return letter
	}
	return 'N'
}
