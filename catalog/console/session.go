package console

import (
	"net/http"
	"net/url"
	"time"

	"millrace/internal/web"
)

const (
	sessionCookie = "millrace_session"
	noticeCookie  = "millrace_notice"
)

// cookieName keeps apart the catalogs on one host, whose ports a browser does not.
func (v *visit) cookieName(name string) string {
	if port := (&url.URL{Host: v.r.Host}).Port(); port != "" {
		return name + "_" + port
	}
	return name
}

func (v *visit) cookie(name string) string {
	cookie, err := v.r.Cookie(v.cookieName(name))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie with negative seconds deletes one.
func (v *visit) setCookie(name, value string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(name), Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https",
	})
}

// askForToken answers a caller whom the API does not know.
func (v *visit) askForToken() error {
	next := v.back()
	if v.r.Method == http.MethodGet {
		next = ownPage(v.r.URL.RequestURI())
	}
	resume := link("sign-in") + "?next=" + url.QueryEscape(next)
	if v.cookie(sessionCookie) != "" {
		// The session is over. Without it, a caller on loopback may need none.
		v.setCookie(sessionCookie, "", -1)
		return v.redirect(resume)
	}
	if v.r.Header.Get("Sec-Fetch-Site") != "cross-site" {
		resume = ""
	}
	// A link in an alert comes without the strict cookie, which a step from this page then brings.
	return v.signInForm(next, resume, "")
}

func (v *visit) signInForm(next, resume, mistake string) error {
	v.me = user{}
	return v.render(http.StatusUnauthorized, "sign-in", "Sign in", facts{"Next": next, "Resume": resume, "Mistake": mistake})
}

func (v *visit) resumeSession() error {
	next := ownPage(v.field("next"))
	if v.identify() == nil {
		return v.redirect(next)
	}
	return v.signInForm(next, "", "")
}

func (v *visit) signIn() error {
	next := ownPage(v.field("next"))
	if err := v.use(v.field("token")); err != nil {
		return v.signInForm(next, "", err.Error())
	}
	session, err := v.catalog.OpenSession(v.ctx)
	if err != nil {
		return v.signInForm(next, "", err.Error())
	}
	v.setCookie(sessionCookie, session.Secret, max(int(time.Until(session.ExpiresAt).Seconds()), 0))
	return v.redirect(next)
}

func (v *visit) signOut() error {
	if v.cookie(sessionCookie) != "" {
		if err := v.catalog.CloseSession(v.ctx); err != nil && web.StatusOf(err) != http.StatusUnauthorized {
			return err
		}
	}
	v.setCookie(sessionCookie, "", -1)
	return v.redirect("/")
}
