package resp

import (
	"slices"
	"strings"
)

// trackingOptions are what CLIENT TRACKING ON was given.
type trackingOptions struct {
	Broadcast, OptIn, OptOut, NoLoop bool
	Redirect                         int64
	Prefixes                         []string
}

// tracksReads reports whether the keys that the present command reads are to be remembered.
func (cl *client) tracksReads() bool {
	t, chosen := cl.tracker, cl.in(cachingChosen)
	return !t.Broadcast && (!t.OptIn || chosen) && (!t.OptOut || !chosen)
}

func cmdClientTracking(c *call) error {
	opts, err := c.parseTrackingOptions()
	switch {
	case err != nil:
	case is(c.args[2], "on"):
		err = c.client.startTracking(opts)
	case is(c.args[2], "off"):
		c.client.stopTracking()
	default:
		err = errSyntax
	}
	if err == nil {
		c.out.OK()
	}
	return err
}

func (c *call) parseTrackingOptions() (opts trackingOptions, err error) {
	for args := c.args[3:]; len(args) > 0; args = args[1:] {
		switch word := args[0]; {
		case is(word, "redirect") && len(args) > 1:
			if args = args[1:]; opts.Redirect != 0 {
				return opts, replyError("ERR A client can only redirect to a single other client")
			}
			if opts.Redirect, err = parseInt(args[0]); err != nil {
				return opts, err
			}
			if c.server.clients.find(opts.Redirect) == nil {
				return opts, replyError("ERR The client ID you want redirect to does not exist")
			}
		case is(word, "prefix") && len(args) > 1:
			args = args[1:]
			opts.Prefixes = append(opts.Prefixes, string(args[0]))
		case is(word, "bcast"):
			opts.Broadcast = true
		case is(word, "optin"):
			opts.OptIn = true
		case is(word, "optout"):
			opts.OptOut = true
		case is(word, "noloop"):
			opts.NoLoop = true
		default:
			return opts, errSyntax
		}
	}
	return opts, nil
}

// maxTrackedPrefixes bounds one client's prefixes, which are checked pairwise.
const maxTrackedPrefixes = 4096

func (o *trackingOptions) check(old *tracker) error {
	const disableFirst = " before disabling tracking for this client, and then re-enabling it with a different mode."
	switch {
	case !o.Broadcast && len(o.Prefixes) > 0:
		return replyError("ERR PREFIX option requires BCAST mode to be enabled")
	case old != nil && old.Broadcast != o.Broadcast:
		return replyError("ERR You can't switch BCAST mode on/off" + disableFirst)
	case o.Broadcast && (o.OptIn || o.OptOut):
		return replyError("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case o.OptIn && o.OptOut:
		return replyError("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case old != nil && (o.OptIn && old.OptOut || o.OptOut && old.OptIn):
		return replyError("ERR You can't switch OPTIN/OPTOUT mode" + disableFirst)
	}
	var existing []string
	if old != nil {
		existing = old.Prefixes
	}
	if len(existing)+len(o.Prefixes) > maxTrackedPrefixes {
		return errorf("ERR a client may track at most %d prefixes", maxTrackedPrefixes)
	}
	const rule = "Prefixes for a single client must not overlap."
	for i, prefix := range o.Prefixes {
		overlaps := func(other string) bool { return strings.HasPrefix(prefix, other) || strings.HasPrefix(other, prefix) }
		if j := slices.IndexFunc(existing, overlaps); j >= 0 {
			return errorf("ERR Prefix '%s' overlaps with an existing prefix '%s'. "+rule, prefix, existing[j])
		}
		if j := slices.IndexFunc(o.Prefixes[i+1:], overlaps); j >= 0 {
			return errorf("ERR Prefix '%s' overlaps with another provided prefix '%s'. "+rule, prefix, o.Prefixes[i+1+j])
		}
	}
	return nil
}

func (o *trackingOptions) bytes() (total int) {
	for _, prefix := range o.Prefixes {
		total += subscriptionBytes(prefix)
	}
	return total
}

func (cl *client) startTracking(opts trackingOptions) error {
	old := cl.tracker
	if err := opts.check(old); err != nil {
		return err
	}
	if opts.Broadcast && len(opts.Prefixes) == 0 {
		opts.Prefixes = []string{""}
	}
	if old != nil {
		opts.Prefixes = append(opts.Prefixes, old.Prefixes...)
	}
	slices.Sort(opts.Prefixes)
	opts.Prefixes = slices.Compact(opts.Prefixes)
	if err := cl.hold(opts.bytes()); err != nil {
		return err
	}
	if old != nil {
		cl.letGo(old.bytes())
	}
	cl.tracker = &tracker{client: cl, trackingOptions: opts}
	cl.mode |= tracking
	cl.server.tracking.replace(old, cl.tracker)
	return nil
}

func (cl *client) stopTracking() {
	if cl.tracker != nil {
		cl.server.tracking.replace(cl.tracker, nil)
		cl.letGo(cl.tracker.bytes())
		cl.tracker = nil
		cl.mode &^= tracking | cachingChosen
	}
}

func cmdClientCaching(c *call) error {
	switch t, yes, no := c.client.tracker, is(c.args[2], "yes"), is(c.args[2], "no"); {
	case t == nil:
		return replyError("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case yes && !t.OptIn:
		return replyError("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case no && !t.OptOut:
		return replyError("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	case !yes && !no:
		return errSyntax
	}
	c.client.mode |= cachingChosen
	c.out.OK()
	return nil
}

// redirect is the client that gets the invalidations: 0 for this one, -1 for none.
func (t *tracker) redirect() int64 {
	if t == nil {
		return -1
	}
	return t.Redirect
}

func cmdClientGetRedir(c *call) error {
	c.out.Int64(c.client.tracker.redirect())
	return nil
}

func cmdClientTrackingInfo(c *call) error {
	flags, prefixes := []string{"off"}, []string(nil)
	if t := c.client.tracker; t != nil {
		chosen := c.client.in(cachingChosen)
		flags, prefixes = chosenWords([]choice{
			{true, "on"}, {t.Broadcast, "bcast"}, {t.OptIn, "optin"}, {t.OptIn && chosen, "caching-yes"},
			{t.OptOut, "optout"}, {t.OptOut && chosen, "caching-no"}, {t.NoLoop, "noloop"}, {t.broken.Load(), "broken_redirect"},
		}), t.Prefixes
	}
	c.out.Map(3)
	c.out.BulkString("flags")
	c.out.Set(len(flags))
	for _, word := range flags {
		c.out.BulkString(word)
	}
	c.out.BulkString("redirect")
	c.out.Int64(c.client.tracker.redirect())
	c.out.BulkString("prefixes")
	c.out.Strings(prefixes...)
	return nil
}

type choice struct {
	chosen bool
	word   string
}

func chosenWords(choices []choice) (words []string) {
	for _, c := range choices {
		if c.chosen {
			words = append(words, c.word)
		}
	}
	return words
}
