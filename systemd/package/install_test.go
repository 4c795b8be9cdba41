//go:build packages

package packages_test

import (
	"testing"
)

func TestInstallUpgradeAndRemoval(t *testing.T) {
	const sockets = "kvsidecar.socket kvsidecar-http.socket"
	for name, format := range map[string]struct{ install, upgrade, again, verify, remove string }{
		"deb": {"dpkg -i " + oldDeb, "dpkg -i " + newDeb, "dpkg -i " + newDeb, "dpkg --verify kvsidecar", "dpkg --remove kvsidecar"},
		// The container's rpm database knows of none of its Debian packages.
		"rpm": {"rpm -i --nodeps " + oldRPM, "rpm -U --nodeps " + newRPM, "rpm -U --nodeps --force " + newRPM, "rpm -V --nodeps kvsidecar", "rpm -e kvsidecar"},
	} {
		t.Run(name, func(t *testing.T) {
			reset(t)
			inside(t, format.install)
			expect(t, format.verify, "")
			ask(t, "OK", "SET", "k", "v")
			inside(t, "echo KV_DATABASES=7 >>/etc/kvsidecar/kvsidecar.env")
			const socketStart = "systemctl show kvsidecar.socket --property ActiveEnterTimestampMonotonic"
			socketStarted, pid := inside(t, socketStart), mainPid(t)

			inside(t, format.upgrade)
			if now := mainPid(t); now == pid || inside(t, "readlink /proc/"+now+"/exe") != "/usr/bin/kvsidecar" {
				t.Error("the service does not run the new binary")
			}
			expect(t, socketStart, socketStarted)
			expect(t, "systemctl is-enabled "+sockets, "enabled\nenabled")
			ask(t, "v", "GET", "k")
			ask(t, "map[databases:7]", "CONFIG", "GET", "databases")

			inside(t, "systemctl disable --now "+sockets+"; systemctl stop kvsidecar; "+format.again)
			expect(t, "systemctl is-enabled "+sockets+"; true", "disabled\ndisabled")
			expect(t, "systemctl is-active kvsidecar "+sockets, "inactive\ninactive\ninactive")

			inside(t, "systemctl enable --now "+sockets+"; systemctl start kvsidecar; "+format.remove)
			if conn, err := dial(t.Context(), "tcp", respAddress); err == nil {
				t.Errorf("after the removal %v is still open", conn.RemoteAddr())
			}
			if links := inside(t, "find /etc/systemd -name 'kvsidecar*'"); links != "" {
				t.Errorf("left behind: %s", links)
			}

			inside(t, format.upgrade)
			ask(t, "v", "GET", "k")
		})
	}
}

func TestScriptsAreSafeToRunTwiceAndAPurgeKeepsTheData(t *testing.T) {
	install(t)
	const script = "/var/lib/dpkg/info/kvsidecar."
	inside(t, script+"postinst configure; "+script+"postinst configure")
	ask(t, "OK", "SET", "k", "v")
	inside(t, script+"prerm remove; dpkg --purge kvsidecar; dpkg -i "+newDeb)
	ask(t, "v", "GET", "k")
}
