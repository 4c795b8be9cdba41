package server

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"kvsidecar/cmd/kvsidecar/settings"
	"kvsidecar/protocols/access"
)

const servingStatus = "Serving"

// reading is what the sources, and the files that they name, held at one time.
type reading struct {
	settings settings.Settings
	access   access.Settings
	// files are stamped before they are read, so that no change is missed. They
	// are set even if the reading fails.
	files map[string]stamp
}

func read(sources settings.Sources) (r reading, err error) {
	r.files = stampsOf(nonEmpty(sources.File))
	if r.settings, err = sources.Load(); err != nil {
		return r, err
	}
	s := &r.settings
	maps.Copy(r.files, stampsOf(nonEmpty(s.PasswordFile, s.TLSCert, s.TLSKey, s.TLSCA)))
	r.access.ProtectedMode = bool(s.ProtectedMode)
	if r.access.Password, err = s.Password(); err != nil {
		return r, err
	}
	if r.access.Certificates, err = access.LoadCertificates(s.TLSCert, s.TLSKey, s.TLSCA); err != nil {
		return r, settings.Error{Err: err}
	}
	return r, nil
}

func nonEmpty(paths ...string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// followSettings reloads on each SIGHUP and change of a file, until ctx is done.
func (s *server) followSettings(ctx context.Context, applied reading, hangups <-chan os.Signal) {
	for files := applied.files; ; {
		watching, stopWatching := context.WithCancel(ctx)
		select {
		case <-hangups:
		case <-watch(watching, files, s.log):
		case <-ctx.Done():
		}
		stopWatching()
		if ctx.Err() != nil {
			return
		}

		s.notifier.Reloading()
		next, err := read(s.Sources)
		if err == nil {
			err = s.reload(applied, next)
		}
		files = next.files
		if err != nil {
			s.log.Error("keeping the running settings", "error", err)
			s.notifier.Ready(servingStatus + " with earlier settings: " + err.Error())
			continue
		}
		applied = next
		s.notifier.Ready(servingStatus)
	}
}

func (s *server) reload(before, after reading) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	merged, needRestart, err := s.settings.Load().Reload(before.settings, after.settings)
	if err != nil {
		return err
	}
	if err := s.enforce(&merged, after.access); err != nil {
		return err
	}
	if len(needRestart) > 0 {
		s.log.Warn("some changes need a restart", "settings", strings.Join(needRestart, " "))
	}
	s.log.Info("reloaded the settings")
	return nil
}

// enforce tells every part its live settings, or changes nothing and fails. The
// password and certificates come from secrets.
func (s *server) enforce(next *settings.Settings, secrets access.Settings) error {
	if err := s.reclaim.SetLimits(reclaimLimits(next)); err != nil {
		return err
	}
	s.log.SetLevel(hclog.LevelFromString(next.LogLevel))
	s.store.SetLimits(storeLimits(next))
	secrets.ProtectedMode = bool(next.ProtectedMode)
	s.access.Set(secrets)
	s.setBufferLimits(next)

	loopConns, httpConns := connectionLimits(next, s.descriptors)
	if loopConns < next.MaxConns && loopConns != s.loops.MaxConns() {
		s.log.Warn("lowered --max-conns to fit --max-memory-bytes and the descriptor limit, which ulimit -n or LimitNOFILE= raises", "max_conns", loopConns)
	}
	s.loops.SetMaxConns(loopConns)
	s.rest.SetMaxConns(httpConns)
	s.loops.SetIdleTimeout(time.Duration(next.IdleTimeoutSecs) * time.Second)
	s.settings.Store(next)
	return nil
}
