package usage

import (
	"iter"
	"path"
	"slices"
	"strings"

	"millrace/catalog/store"
	"millrace/client"
)

// normalize gives a path one spelling: /a/b on a local disk, and otherwise scheme://server/a/b.
func normalize(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	switch scheme = strings.ToLower(scheme); {
	case !isURL || strings.Contains(scheme, "/"):
		address = path.Clean("/" + strings.TrimPrefix(address, "file:"))
	case scheme == "file":
		address = path.Clean("/" + strings.TrimPrefix(rest, "localhost/"))
	default:
		if scheme == "s3a" || scheme == "s3n" {
			scheme = "s3"
		}
		server, under, _ := strings.Cut(rest, "/")
		address = strings.TrimSuffix(scheme+"://"+strings.ToLower(server)+path.Clean("/"+under), "/")
	}
	return strings.ToValidUTF8(address[:min(len(address), store.MaxName)], "")
}

func addressOf(location client.Location) string {
	if location.Namespace == "file" {
		return normalize(location.Name)
	}
	if !strings.Contains(location.Namespace, "://") {
		location.Namespace += "://"
	}
	return normalize(location.Namespace + "/" + location.Name)
}

// serverOf returns an address's scheme://server, or "" if it is local.
func serverOf(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL || strings.Contains(scheme, "/") {
		return ""
	}
	server, _, _ := strings.Cut(rest, "/")
	return scheme + "://" + server
}

// upward yields a normalized address, and then each that holds it, by whole segments.
func upward(address string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for top := serverOf(address); yield(address) && len(address) > max(len(top), 1); {
			address = address[:max(strings.LastIndexByte(address, '/'), 1)]
		}
	}
}

// family is the address of some Redis keys, cut at its stars.
type family struct {
	address  string
	literals []string
}

var globEscapes = strings.NewReplacer(`\\`, `\`, `\?`, `?`, `\[`, `[`, `\]`, `]`, `\*`, `*`)

// families finds those of a key by how they start, so that a line of a log costs the same however many there are.
type families struct {
	byStart map[string][]family
	// lengths has those of the starts, each once.
	lengths []int
}

// add does nothing with an address that is not a family's.
func (all *families) add(address string) {
	if !strings.HasPrefix(address, "redis://") || !strings.Contains(address, "*") {
		return
	}
	if all.byStart == nil {
		all.byStart = map[string][]family{}
	}
	f := family{address, strings.Split(globEscapes.Replace(address), "*")}
	start := f.literals[0]
	if all.byStart[start] = append(all.byStart[start], f); !slices.Contains(all.lengths, len(start)) {
		all.lengths = append(all.lengths, len(start))
	}
}

// of returns the addresses of those that a key could be of.
func (all *families) of(key string) (addresses []string) {
	for _, length := range all.lengths {
		if length > len(key) {
			continue
		}
		for _, f := range all.byStart[key[:length]] {
			if f.has(key) {
				addresses = append(addresses, f.address)
			}
		}
	}
	return addresses
}

func (f family) has(key string) bool {
	rest, has := strings.CutPrefix(key, f.literals[0])
	last := len(f.literals) - 1
	for i := 1; has && i < last; i++ {
		_, rest, has = strings.Cut(rest, f.literals[i])
	}
	return has && strings.HasSuffix(rest, f.literals[last])
}
