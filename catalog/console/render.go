package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"

	"millrace/client"
)

//go:embed pages static
var files embed.FS

// pages has each file of pages/, joined to those of pages/shared/.
var pages = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Option("missingkey=error").Funcs(functions).ParseFS(files, "pages/shared/*.html"))
	names, _ := fs.Glob(files, "pages/*.html") // The pattern is well formed.
	all := map[string]*template.Template{}
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

// staticVersion is in each static file's address, so that browsers may keep them for good.
var staticVersion = sync.OnceValue(func() string {
	var all []byte
	names, _ := fs.Glob(files, "static/*")
	for _, name := range names {
		content, _ := files.ReadFile(name) // It was just listed, in memory.
		all = append(all, content...)
	}
	return digest(string(all))
})

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	http.ServeFileFS(w, r, files, "static/"+path.Base(r.PathValue("file")))
}

// facts are what a page's template is given, besides its frame.
type facts map[string]any

// frame is what surrounds every page.
type frame struct {
	Title, Section, Notice string
	SignedIn               bool
	// Alerts counts the open ones.
	Alerts string
	Drill  Drill
}

// sections maps the start of a path to its entry in the navigation, where they differ.
var sections = map[string]string{
	"": "topologies", "register": "connections",
	"rules": "findings", "rule-editor": "findings", "board": "findings", "resources": "findings", "clearances": "findings",
	"aliases": "moves", "merge": "moves", "copies": "moves", "comparisons": "moves", "compare": "moves", "canaries": "moves",
}

func (v *visit) show(page, title string, data facts) error {
	return v.render(http.StatusOK, page, title, data)
}

func (v *visit) render(status int, page, title string, data facts) error {
	around := frame{Title: title, SignedIn: v.cookie(sessionCookie) != ""}
	around.Section, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(v.r.URL.Path, "/console"), "/"), "/")
	if section, differs := sections[around.Section]; differs {
		around.Section = section
	}
	if notice := v.cookie(noticeCookie); notice != "" && !v.isRefresh() {
		around.Notice, _ = url.QueryUnescape(notice) // A garbled one is not shown.
		v.setCookie(noticeCookie, "", -1)
	}
	if v.me.Role != "" {
		around.Alerts = v.openAlerts()
	}
	if v.me.IsAdmin() {
		around.Drill = drillOf(v.ctx)
	}
	data["Frame"], data["Me"] = around, v.me

	var text bytes.Buffer
	if err := pages()[page].ExecuteTemplate(&text, "layout", data); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = text.WriteTo(v.w) // The browser may have left.
	return nil
}

// isRefresh reports whether the page's script asks, to update a page that is already shown.
func (v *visit) isRefresh() bool { return v.r.Header.Get("Millrace-Refresh") != "" }

func (v *visit) openAlerts() string {
	open, err := v.catalog.Alerts(v.ctx, client.AlertQuery{}, client.Paging{Limit: 20})
	switch {
	case err != nil || len(open.Items) == 0:
		return ""
	case open.Next != "":
		return count(len(open.Items)) + "+"
	}
	return count(len(open.Items))
}
