package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzFile wants a file refused by line, or read to settings that read back their
// own text; and the same again after a Windows editor has saved it.
func FuzzFile(f *testing.F) {
	defaults := Defaults()
	for _, field := range defaults.Fields() {
		f.Add(field.Variables[0] + "=" + field.Text() + "\n")
	}
	f.Add("# comment\n\nexport KV_DATA_DIR='/a $b' # why\nkv_memory_bytes = \"1.5 gb\"\nKV_BIND: *, -[fe80::1%eth0]\n")
	f.Add("\xff\xfeK\x00V\x00_\x00F\x00S\x00Y\x00N\x00C\x00=\x00\r\x00")
	path := filepath.Join(f.TempDir(), "kv.env")
	f.Fuzz(func(t *testing.T, content string) {
		read := func(content string) (Settings, error) {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			s := defaults
			err := applyFile(path, s.Fields())
			return s, err
		}
		got, err := read(content)
		if utf8.ValidString(content) && !strings.ContainsAny(content, "\r\ufeff") && len(content) < maxFileBytes/4 {
			again, errAgain := read("\ufeff" + strings.ReplaceAll(content, "\n", "\r\n"))
			if fmt.Sprint(errAgain) != fmt.Sprint(err) || !reflect.DeepEqual(again, got) {
				t.Fatalf("%+v, %v\nbut from Windows %+v, %v", got, err, again, errAgain)
			}
		}
		if err != nil {
			if !strings.Contains(err.Error(), path) {
				t.Fatalf("the error names no place: %v", err)
			}
			return
		}
		for _, field := range got.Fields() {
			text := field.Text()
			if err := field.Set(text); err != nil || field.Text() != text {
				t.Fatalf("%s=%q reads back as %q, %v", field.Name, text, field.Text(), err)
			}
		}
	})
}
