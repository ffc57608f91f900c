package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

// ErrReplaced ends the context of a request whose topology is being started again. The request is then made again.
var ErrReplaced = errors.New("the topology is being stopped or replaced")

type askedKey struct{}

// asked is what holds of a request through all its attempts.
type asked struct {
	at   time.Time
	task string
	anew bool
}

func askedOf(ctx context.Context) asked {
	found, _ := ctx.Value(askedKey{}).(asked)
	return found
}

// AskedAt returns when a request was first made.
func AskedAt(ctx context.Context) time.Time { return askedOf(ctx).at }

// TaskOf returns the task that a request is for, which the catalog names to a fleet's worker.
func TaskOf(ctx context.Context) string { return askedOf(ctx).task }

// Anew reports whether it is a resync that discards the state first.
func Anew(ctx context.Context) bool { return askedOf(ctx).anew }

// maxBody is far above what any request to a topology has.
const maxBody = 64 << 20

// held serves a request to a topology while that stays in place, and again if it does not.
func held(backend Backend, topology string, w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	query := r.URL.Query()
	anew := strings.HasSuffix(r.URL.Path, "/resync") && query.Get("resnapshot") == "true" && !query.Has("dry_run")
	whole := context.WithValue(r.Context(), askedKey{}, asked{time.Now(), query.Get("task"), anew})
	for err == nil {
		var ctx context.Context
		var release func()
		if ctx, release, err = backend.Hold(whole, topology); err != nil {
			break
		}
		attempt, answer := r.WithContext(ctx), &retractable{ResponseWriter: w, ctx: ctx}
		attempt.Body = io.NopCloser(bytes.NewReader(body))
		func() {
			defer release()
			next(answer, attempt)
		}()
		if !answer.retracted {
			return
		}
	}
	reply(w, r, nil, err)
}

// retractable holds back the failure of an attempt that was cut short.
type retractable struct {
	http.ResponseWriter
	ctx       context.Context
	retracted bool
}

func (a *retractable) WriteHeader(code int) {
	if a.retracted = code >= http.StatusBadRequest && errors.Is(context.Cause(a.ctx), ErrReplaced); !a.retracted {
		a.ResponseWriter.WriteHeader(code)
	}
}

func (a *retractable) Write(text []byte) (int, error) {
	if a.retracted {
		return len(text), nil
	}
	return a.ResponseWriter.Write(text)
}
