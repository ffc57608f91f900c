package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// ErrReplaced ends the context of a request whose topology is being started again. The request is then made again.
var ErrReplaced = errors.New("the topology is being stopped or replaced")

type askedKey struct{}

// AskedAt returns when a request was first made.
func AskedAt(ctx context.Context) time.Time {
	at, _ := ctx.Value(askedKey{}).(time.Time)
	return at
}

// maxBody is far above what any request to a topology has.
const maxBody = 64 << 20

// held serves a request to a topology while that stays in place, and again if it does not.
func held(backend Backend, topology string, w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	asked := context.WithValue(r.Context(), askedKey{}, time.Now())
	for err == nil {
		var ctx context.Context
		var release func()
		if ctx, release, err = backend.Hold(asked, topology); err != nil {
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
