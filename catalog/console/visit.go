package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"millrace/client"
	"millrace/internal/web"
)

// visit is one request of a browser's, with the catalog as its user may see it.
type visit struct {
	api http.Handler
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context

	catalog client.Catalog
	me      user
}

// user tells which controls to show. It guards nothing: the API does that.
type user struct {
	client.Identity
	// teamOf is asked only of an owner that is not the user's team itself.
	teamOf func(owner string) string
}

func (u user) IsAdmin() bool  { return u.Role == client.Admin }
func (u user) IsEditor() bool { return u.IsAdmin() || u.Role == client.Editor }

// Belongs reports whether the user may see a team's records, and Answers whether to change what it owns.
func (u user) Belongs(owner string) bool {
	return u.IsAdmin() || u.Team == owner || owner != "" && u.Team != "" && u.teamOf(owner) == u.Team
}
func (u user) Answers(owner string) bool { return u.IsEditor() && u.Belongs(owner) }

func (v *visit) begin(serve func(*visit) error) error {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if err := v.r.ParseForm(); errors.As(err, new(*http.MaxBytesError)) {
		return refusal(http.StatusRequestEntityTooLarge, "The form is larger than %d MiB. Send less at once.", maxFormBytes>>20)
	} else if err != nil {
		return refusal(http.StatusBadRequest, "The address or the form is garbled. Go back, and try again.")
	}
	if err := v.use(v.cookie(sessionCookie)); err != nil {
		return err
	}
	return serve(v)
}

// use makes the visit's calls carry a secret.
func (v *visit) use(secret string) error {
	api, err := client.New("http://catalog", client.Options{
		Token: secret, RetryFor: -1, HTTPClient: &http.Client{Transport: inProcess{v.api, v.r}},
	})
	if err != nil {
		return refusal(http.StatusUnauthorized, "%v", err)
	}
	v.catalog = api.Catalog()
	return nil
}

func (v *visit) identify() (err error) {
	v.me.Identity, err = v.catalog.Me(v.ctx)
	teams := map[string]string{}
	v.me.teamOf = func(owner string) string {
		if _, asked := teams[owner]; !asked {
			described, _ := v.catalog.Owner(v.ctx, owner) // Without an answer, a control is left out.
			teams[owner] = described.Team
		}
		return teams[owner]
	}
	return err
}

func (v *visit) name() string { return v.r.PathValue("name") }

func (v *visit) field(name string) string { return strings.TrimSpace(v.r.Form.Get(name)) }

// text is a field of several lines, whose ends a browser sends as CRLF.
func (v *visit) text(name string) string {
	return strings.ReplaceAll(v.r.Form.Get(name), "\r\n", "\n")
}

func (v *visit) number(name string) int {
	n, _ := strconv.Atoi(v.field(name)) // Zero is the default of each.
	return n
}

func (v *visit) id() (int64, error) {
	id, err := strconv.ParseInt(v.r.PathValue("id"), 10, 64)
	if err != nil {
		return 0, refusal(http.StatusNotFound, "The address has no number where one belongs.")
	}
	return id, nil
}

func (v *visit) paging() client.Paging { return client.Paging{Cursor: v.field("cursor")} }

// pager is the addresses of a list's other pages.
type pager struct{ First, Next string }

func (v *visit) pager(next string) (p pager) {
	if v.field("cursor") != "" {
		p.First = v.here("cursor", "")
	}
	if next != "" {
		p.Next = v.here("cursor", next)
	}
	return p
}

// here is this page's address with one parameter changed. It starts a list over.
func (v *visit) here(name, value string) string {
	query := v.r.URL.Query()
	query.Del("cursor")
	if query.Set(name, value); value == "" {
		query.Del(name)
	}
	return strings.TrimSuffix(v.r.URL.EscapedPath()+"?"+query.Encode(), "?")
}

// link is the address of a page under /console.
func link(segments ...string) string {
	path := "/console"
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

func (v *visit) redirect(to string) error {
	// http.Redirect would tidy the path, and with it a name that holds an escaped slash.
	v.w.Header().Set("Location", to)
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

// done ends a change: the browser goes to a page, which tells once what has happened.
func (v *visit) done(to, format string, args ...any) error {
	v.setCookie(noticeCookie, url.QueryEscape(shorten(fmt.Sprintf(format, args...), 300)), 60)
	return v.redirect(to)
}

// back is the page that the form was on.
func (v *visit) back() string { return ownPage(v.r.Referer()) }

// ownPage keeps an address's path and query if they are the console's, so no redirect leads elsewhere.
func ownPage(address string) string {
	page, err := url.Parse(address)
	if err != nil || !Serves(&http.Request{URL: page}) {
		return "/"
	}
	return (&url.URL{Path: page.Path, RawPath: page.RawPath, RawQuery: page.RawQuery}).RequestURI()
}

func refusal(status int, format string, args ...any) error {
	return &client.Problem{Status: status, Detail: fmt.Sprintf(format, args...)}
}

// said is an error's text, for a part of a page that may fail while the rest is shown.
func said(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

var headlines = map[int]string{
	http.StatusBadRequest: "That was not accepted",
	http.StatusForbidden:  "You may not do that",
	http.StatusNotFound:   "Not found",
	http.StatusConflict:   "Something has changed meanwhile",
}

func (v *visit) fail(err error) {
	status := cmp.Or(web.StatusOf(err), http.StatusInternalServerError)
	if status == http.StatusUnauthorized {
		err = v.askForToken()
	} else {
		headline, known := headlines[status]
		if !known {
			headline = "That did not work"
		}
		err = v.render(status, "problem", headline, facts{"Detail": err.Error(), "Back": v.back()})
	}
	if err != nil {
		http.Error(v.w, err.Error(), http.StatusInternalServerError)
	}
}
