// Package client writes and reads rows, runs policies and loads files through a millrace gateway,
// and has the whole API of a [Catalog]. It needs only the standard library.
//
// Rows and parameters are whatever encoding/json takes: structs, maps or json.RawMessage. A number
// that is decoded into an interface becomes a json.Number, so it keeps all its digits. Use that type
// for decimal columns too.
//
// Every call is tried again while the gateway is busy or away: see [Options.RetryFor]. A write
// that ends in any error but a [*Problem] with a status below 500 may still have been applied.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Options are a client's settings. The zero value suits a gateway on loopback that has no tokens.
type Options struct {
	// Token is the secret of one of the topology's tokens, or the process's own.
	Token string
	// HTTPClient sends the requests, and never follows a redirect. The default gives each two minutes.
	HTTPClient *http.Client
	// RetryFor is how long a call goes on trying after a broken connection or a status of 408, 429,
	// 502, 503 or 504. Zero is a minute, and a negative value turns retries off.
	RetryFor time.Duration
	// OnRetry, unless nil, is told of each failure that will be tried again. Calls may be concurrent.
	OnRetry func(err error, wait time.Duration)
}

// Client talks to one gateway. Its methods may be called concurrently.
type Client struct {
	base    string
	http    http.Client
	options Options
}

const (
	defaultRetryFor = time.Minute
	defaultTimeout  = 2 * time.Minute
	idleConnections = 64
)

// New returns a client of the gateway at a URL such as "http://127.0.0.1:7420". It does no I/O.
func New(server string, options Options) (*Client, error) {
	base, err := url.Parse(server)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil || strings.ContainsAny(server, "?#") {
		// The URL is not repeated, since it may hold a password.
		return nil, errors.New("the URL must be http://HOST:PORT or https://HOST:PORT, with at most a path after it")
	}
	if options.Token = strings.TrimSpace(options.Token); strings.ContainsFunc(options.Token, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return nil, errors.New("the token has a control character, which a header cannot carry")
	}
	options.RetryFor = cmp.Or(options.RetryFor, defaultRetryFor)
	c := &Client{base: strings.TrimRight(base.String(), "/"), http: http.Client{Timeout: defaultTimeout}, options: options}
	if options.HTTPClient != nil {
		c.http = *options.HTTPClient
	} else if usual, ok := http.DefaultTransport.(*http.Transport); ok {
		transport := usual.Clone()
		transport.MaxIdleConnsPerHost = idleConnections
		c.http.Transport = transport
	}
	// A proxy that tidies a path would redirect a write to another row.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// Close frees idle connections. The client can still be used.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type request struct {
	method, path string
	mediaType    string
	body         []byte
}

// call sends a request, with retries, and decodes its answer unless into is nil.
func (c *Client) call(ctx context.Context, r request, into any) error {
	return c.retry(ctx, func() error { return c.send(ctx, r, into) })
}

func (c *Client) callWith(ctx context.Context, method, path string, question, into any) error {
	body, err := marshal(question)
	if err != nil {
		return err
	}
	return c.call(ctx, request{method, path, "application/json", body}, into)
}

func (c *Client) send(ctx context.Context, r request, into any) error {
	return c.stream(ctx, r, bytes.NewReader(r.body), into)
}

func (c *Client) stream(ctx context.Context, r request, body io.Reader, into any) error {
	question, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path, body)
	if err != nil {
		return err
	}
	if r.mediaType != "" {
		question.Header.Set("Content-Type", r.mediaType)
	}
	if c.options.Token != "" {
		question.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	response, err := c.http.Do(question)
	if err != nil {
		return &connectionError{question.URL.Host, errors.Unwrap(err)}
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return &connectionError{question.URL.Host, err}
	case into == nil && response.StatusCode == http.StatusNoContent:
		return nil
	case into == nil || response.StatusCode != http.StatusOK:
		return problemOf(response, answer)
	}
	if err := unmarshal(answer, into); err != nil {
		return fmt.Errorf("decoding the answer of %s: %w", question.URL.Host, err)
	}
	return nil
}

// marshal gives one line.
func marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

func unmarshal(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// segment escapes a part of a path. Dots are escaped where they would mean a folder.
func segment(name string) string {
	if name == "." || name == ".." {
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(name)
}
