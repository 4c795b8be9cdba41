package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"kvsidecar/engine"
	"kvsidecar/engine/feed"
)

// apiError is a refusal as the client sees it.
type apiError struct {
	status        int
	code, message string
	hint          string
	// index is the position of the failed operation, if inBatch.
	index   int
	inBatch bool
}

func (e *apiError) Error() string { return e.message }

func refusal(status int, code, message string) *apiError {
	return &apiError{status: status, code: code, message: message}
}

func (e *apiError) withHint(hint string) *apiError {
	e.hint = hint
	return e
}

var (
	errNoSuchPath   = refusal(http.StatusNotFound, "not_found", "no such path").withHint("/v1/openapi.json lists the routes")
	errNoSuchKey    = refusal(http.StatusNotFound, "not_found", "key does not exist")
	errWrongMethod  = refusal(http.StatusMethodNotAllowed, "method_not_allowed", "this path does not take that method")
	errStopping     = unavailable("the server is stopping")
	errTooManyConns = unavailable("too many connections").withHint("see --max-conns")
	errNoBuffer     = refusal(http.StatusInsufficientStorage, "storage_full",
		"buffering this request would pass the memory limit").withHint("see --max-memory-bytes")
)

func invalid(format string, args ...any) *apiError {
	return refusal(http.StatusBadRequest, "invalid_request", fmt.Sprintf(format, args...))
}

func invalidNamespace(databases int) *apiError {
	return refusal(http.StatusBadRequest, "invalid_namespace", fmt.Sprintf("ns must be a number from 0 to %d", databases-1))
}

func overCapacity(message string) *apiError {
	return refusal(http.StatusBadRequest, "capacity_exceeded", message)
}

func unavailable(message string) *apiError {
	return refusal(http.StatusServiceUnavailable, "unavailable", message)
}

func internal(message string) *apiError {
	return refusal(http.StatusInternalServerError, "internal_error", message)
}

func tooLarge(limitBytes int64) *apiError {
	return refusal(http.StatusRequestEntityTooLarge, "payload_too_large",
		fmt.Sprintf("the body is longer than %d bytes", limitBytes)).withHint("see --max-value-bytes")
}

// translate gives any error its place in the API.
func translate(err error) *apiError {
	if known, ok := errors.AsType[*apiError](err); ok {
		return known
	}
	switch {
	case errors.Is(err, engine.ErrExists):
		return refusal(http.StatusConflict, "conflict", "key already exists")
	case errors.Is(err, engine.ErrNotFound):
		return refusal(http.StatusConflict, "conflict", "key does not exist")
	case errors.Is(err, engine.ErrConflict):
		return refusal(http.StatusConflict, "conflict", "revision mismatch")
	case errors.Is(err, engine.ErrWrongType):
		return refusal(http.StatusConflict, "wrong_type", "the key holds a collection, not a string")
	case errors.Is(err, engine.ErrNotInteger), errors.Is(err, engine.ErrOverflow):
		return refusal(http.StatusBadRequest, "invalid_value", err.Error())
	case errors.Is(err, engine.ErrInvalidMeta):
		return invalid("%v", err)
	case errors.Is(err, engine.ErrTooManyNamespaces), errors.Is(err, feed.ErrTooManyWatches):
		return overCapacity(err.Error())
	case errors.Is(err, engine.ErrTooLarge):
		return refusal(http.StatusRequestEntityTooLarge, "payload_too_large", err.Error())
	case errors.Is(err, engine.ErrFull):
		return refusal(http.StatusInsufficientStorage, "storage_full", err.Error())
	case errors.Is(err, engine.ErrUnavailable), errors.Is(err, engine.ErrBusy), errors.Is(err, engine.ErrClosed),
		errors.Is(err, context.Canceled):
		return unavailable(err.Error())
	}
	return internal(err.Error())
}

// atIndex attributes err to one operation of a batch.
func atIndex(err error, index int) *apiError {
	e := *translate(err)
	e.index, e.inBatch = index, true
	return &e
}

func (e *apiError) toJSON() []byte {
	dst := e.appendFields([]byte(`{"error":{`))
	if e.hint != "" {
		dst = appendString(append(dst, `,"hint":`...), e.hint)
	}
	if e.inBatch {
		dst = strconv.AppendInt(append(dst, `,"index":`...), int64(e.index), 10)
	}
	return append(dst, "}}"...)
}

func (e *apiError) appendFields(dst []byte) []byte {
	dst = appendString(append(dst, `"code":`...), e.code)
	return appendString(append(dst, `,"message":`...), e.message)
}

// fail answers with err. A refusal can reflect another client's write, so it
// too waits for the log.
func (c *call) fail(err error) {
	if unsettled := c.settle(); unsettled != nil {
		err = unsettled
	}
	e := translate(err)
	c.write(e.status, typeJSON, e.toJSON())
}
