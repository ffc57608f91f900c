// Package web holds what all of a process's HTTP routes share: the error document, and how a
// caller is recognised.
package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"millrace/client"
)

// Problem is an error as an RFC 9457 document.
type Problem struct {
	// Type, unless empty, is a URI that tells this problem from others with its status.
	Type   string `json:"type,omitempty"`
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
	// Errors names the fields at fault, if any are.
	Errors []FieldError `json:"errors,omitempty"`
	// RetryAfter, unless zero, is sent as the header of that name.
	RetryAfter time.Duration `json:"-"`
}

// NoWorker is the Type of a catalog's problem with a topology that is not running, or not yet.
const NoWorker = "urn:millrace:no-worker"

// FieldError says what is wrong with one column or parameter.
type FieldError struct {
	Field  string `json:"field"`
	Reason string `json:"reason"`
}

// NewProblem returns a problem with its status's usual title.
func NewProblem(status int, detail string) *Problem {
	return &Problem{Status: status, Title: http.StatusText(status), Detail: detail}
}

// Problemf is NewProblem with a format.
func Problemf(status int, format string, args ...any) *Problem {
	return NewProblem(status, fmt.Sprintf(format, args...))
}

func (p *Problem) Error() string { return p.Detail }

// StatusOf returns the status of a problem that was made here or received by a client, and 0 for any other error.
func StatusOf(err error) int {
	if made, ok := errors.AsType[*Problem](err); ok {
		return made.Status
	}
	if received, ok := errors.AsType[*client.Problem](err); ok {
		return received.Status
	}
	return 0
}

// IsRefusal reports whether an error is a problem with the request, which asking again would not mend.
func IsRefusal(err error) bool {
	status := StatusOf(err)
	return status != 0 && status < http.StatusInternalServerError
}

// Send answers a request with the problem.
func (p *Problem) Send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json")
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if p.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int((p.RetryAfter+time.Second-1)/time.Second)))
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p)
}

// Bearer returns the token that a request carries, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimLeft(token, " ")
}

// IsLocal reports whether a request comes from this machine, and by a loopback name, which a web
// page cannot rebind.
func IsLocal(r *http.Request) bool { return isLoopback(r.RemoteAddr) && isLoopback(r.Host) }

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
