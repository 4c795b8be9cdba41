package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"
)

// Size is a count of bytes. Units mean what they do to Redis: 1k is 1000, and
// 1kb, like 1KiB, is 1024.
type Size int64

// A comma is refused because 1,500mb is a thousand times larger in some
// countries than in others.
var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])(i|b|ib)?|b)?$`)

func (s *Size) UnmarshalText(text []byte) error {
	parts := sizeSyntax.FindStringSubmatch(strings.ToLower(string(text)))
	if parts == nil || parts[2] == "" && strings.Contains(parts[1], ".") {
		return fmt.Errorf("%q is not a size; write it like 268435456, 256MiB or 1.5gb", text)
	}
	number, unit := parts[1], parts[2]
	if parts[3] != "" {
		unit += "ib"
	}
	bytes, err := humanize.ParseBytes(number + unit)
	if err != nil || bytes > math.MaxInt64 {
		return fmt.Errorf("%q is too large", text)
	}
	*s = Size(bytes)
	return nil
}

func (s Size) String() string { return strconv.FormatInt(int64(s), 10) }

// Port is a TCP port. As in Redis, 0 means off.
type Port int32

func (p *Port) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 10, 16)
	if err != nil && !isOff(text) {
		return fmt.Errorf("%q is not a port; use a number up to 65535, or off", text)
	}
	*p = Port(number)
	return nil
}

func isOff(text []byte) bool { return strings.EqualFold(string(text), "off") }

// HostPort is an address to listen on. Empty means off.
type HostPort string

func (h *HostPort) UnmarshalText(text []byte) error {
	if isOff(text) {
		*h = ""
		return nil
	}
	_, port, err := net.SplitHostPort(string(text))
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address; write it like 127.0.0.1:4869 or [::1]:4869, or off", text)
	}
	*h = HostPort(text)
	return nil
}

func (h HostPort) String() string { return cmp.Or(string(h), "off") }

// Address is one IP address to listen on.
type Address struct {
	IP netip.Addr
	// Optional is true if a machine that lacks the address may go without it.
	Optional bool
}

// Addresses is a list of them, separated by commas or spaces.
type Addresses []Address

var namedAddresses = map[string]Addresses{
	"localhost": {{IP: netip.AddrFrom4([4]byte{127, 0, 0, 1})}, {IP: netip.IPv6Loopback(), Optional: true}},
	"*":         {{IP: netip.IPv4Unspecified()}, {IP: netip.IPv6Unspecified(), Optional: true}},
}

func (a *Addresses) UnmarshalText(text []byte) error {
	*a = nil
	for word := range strings.FieldsSeq(strings.ReplaceAll(string(text), ",", " ")) {
		if named, ok := namedAddresses[strings.ToLower(word)]; ok {
			*a = append(*a, named...)
			continue
		}
		literal, optional := strings.CutPrefix(word, "-")
		ip, err := netip.ParseAddr(strings.Trim(literal, "[]"))
		if err != nil {
			return fmt.Errorf("%q is not an IP address; write it like 127.0.0.1 or ::1, without a port", word)
		}
		*a = append(*a, Address{IP: ip.Unmap(), Optional: optional})
	}
	if len(*a) == 0 {
		return errors.New("no address is given; write one like 127.0.0.1")
	}
	return nil
}

// String marks an optional address with a dash, as Redis does.
func (a Addresses) String() string {
	words := make([]string, len(a))
	for i, address := range a {
		words[i] = address.IP.String()
		if address.Optional {
			words[i] = "-" + words[i]
		}
	}
	return strings.Join(words, " ")
}

// Switch is on or off. Its flag may stand alone, or take a value with or
// without an equals sign.
type Switch bool

func (s *Switch) Decode(ctx *kong.DecodeContext) error {
	if !ctx.Scan.Peek().IsValue() {
		*s = true
		return nil
	}
	switch word := ctx.Scan.Pop().String(); strings.ToLower(word) {
	case "on", "yes", "true", "1":
		*s = true
	case "off", "no", "false", "0":
		*s = false
	default:
		return fmt.Errorf("%q is neither on nor off", word)
	}
	return nil
}

func (s Switch) String() string {
	if s {
		return "yes"
	}
	return "no"
}

// OutputLimit bounds one client's unsent output. Zero is no bound.
type OutputLimit struct {
	Hard, Soft  Size
	SoftSeconds uint32
}

func (l OutputLimit) String() string { return fmt.Sprint(l.Hard, l.Soft, l.SoftSeconds) }

// OutputLimits has a limit for each class of client.
type OutputLimits struct {
	Normal, PubSub OutputLimit
	parsed         bool
}

// UnmarshalText changes only the classes that text names. One that was never
// named has Redis's default.
func (l *OutputLimits) UnmarshalText(text []byte) error {
	const wordsPerClass = 4
	if !l.parsed {
		*l = OutputLimits{PubSub: OutputLimit{Hard: 32 << 20, Soft: 8 << 20, SoftSeconds: 60}, parsed: true}
	}
	malformed := fmt.Errorf("%q is not a list of limits; write each like \"pubsub 32mb 8mb 60\", for the class normal or pubsub", text)
	classes := map[string]*OutputLimit{"normal": &l.Normal, "pubsub": &l.PubSub}

	words := strings.Fields(strings.ToLower(string(text)))
	if len(words) == 0 || len(words)%wordsPerClass != 0 {
		return malformed
	}
	for ; len(words) > 0; words = words[wordsPerClass:] {
		limit, known := classes[words[0]]
		seconds, err := strconv.ParseUint(words[3], 10, 32)
		if !known || err != nil || limit.Hard.UnmarshalText([]byte(words[1])) != nil || limit.Soft.UnmarshalText([]byte(words[2])) != nil {
			return malformed
		}
		limit.SoftSeconds = uint32(seconds)
	}
	return nil
}

func (l OutputLimits) String() string { return fmt.Sprintf("normal %v pubsub %v", l.Normal, l.PubSub) }
