package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// MaxMetaBytes bounds the JSON that a client may attach to a string.
const MaxMetaBytes = 64 << 10

// ErrInvalidMeta is wrapped with the reason why ParseMeta refused.
var ErrInvalidMeta = errors.New("invalid metadata")

// ParseMeta checks a client's metadata and returns the form to store: JSON on
// one line, or nil for null.
func ParseMeta(text []byte) ([]byte, error) {
	if len(text) > MaxMetaBytes {
		return nil, fmt.Errorf("%w: longer than %d bytes", ErrInvalidMeta, MaxMetaBytes)
	}
	if !utf8.Valid(text) {
		return nil, fmt.Errorf("%w: not UTF-8", ErrInvalidMeta)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidMeta, err)
	}
	if compact.String() == "null" {
		return nil, nil
	}
	return compact.Bytes(), nil
}
