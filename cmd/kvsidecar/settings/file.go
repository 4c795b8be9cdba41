package settings

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

// readText reads a small file as editors save it: with or without a byte-order
// mark, and with any kind of line ending.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s is over 1 MiB", path)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), err
}

// applyFile sets the fields that the file names. As in a shell, the last line
// for a name wins.
func applyFile(path string, fields []Field) error {
	text, err := readText(path)
	if err != nil {
		return fmt.Errorf("--config: %w; name a readable file of KV_NAME=value lines", err)
	}
	for i, line := range strings.Split(text, "\n") {
		if err := applyLine(line, fields); err != nil {
			return fmt.Errorf("%s line %d: %w", path, i+1, err)
		}
	}
	return nil
}

// applyLine never quotes a line that it does not understand, which might be a
// misplaced secret.
func applyLine(line string, fields []Field) error {
	pairs, err := godotenv.Unmarshal(line)
	if _, nameless := pairs[""]; err != nil || nameless || len(pairs) > 1 {
		return errors.New("write one NAME=value per line, close any quote, and start comments with #")
	}
	for name, value := range pairs {
		i := slices.IndexFunc(fields, func(f Field) bool { return slices.Contains(f.Variables, strings.ToUpper(name)) })
		if i < 0 {
			return fmt.Errorf("%q is not a setting; `kvsidecar serve --help` lists the variables", name)
		}
		// The library would put nothing in a variable's place, and so quietly
		// turn $HOME/data into /data.
		if unexpanded, _ := godotenv.Unmarshal(strings.ReplaceAll(line, "$", "%")); unexpanded[name] != strings.ReplaceAll(value, "$", "%") {
			return fmt.Errorf("%s: variables are not expanded; write the value out, in single quotes if it holds a $", name)
		}
		if value = strings.TrimSpace(value); value == "" {
			continue
		}
		if err := fields[i].Set(value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// Password reads the password file, less the space and line ending around the
// password. It is empty only if no file is set.
func (s *Settings) Password() (string, error) {
	if s.PasswordFile == "" {
		return "", nil
	}
	text, err := readText(s.PasswordFile)
	if err != nil {
		return "", Errorf("--password-file: %w; name a file that this user can read", err)
	}
	password := strings.TrimSpace(text)
	if password == "" || strings.Contains(password, "\n") {
		return "", Errorf("--password-file: %s must hold one line, the password", s.PasswordFile)
	}
	return password, nil
}
