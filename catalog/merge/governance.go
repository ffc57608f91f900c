package merge

import (
	"bytes"
	"encoding/json"
	"strings"

	"millrace/catalog/rules"
	"millrace/catalog/store"
	"millrace/client"
)

// The kinds that rules need.
const (
	kindKind      = "kind"
	kindResource  = "resource"
	kindRule      = "rule"
	kindClearance = "clearance"
)

type definedKind struct {
	Name       string
	Definition json.RawMessage
}

func (s *Service) resourceKinds() kind {
	name := func(k definedKind) string { return k.Name }
	return kindOf(kindKind, name, reading(s.DB, func(read store.Session, paging client.Paging) (client.Page[definedKind], error) {
		return store.ByName(read, paging, "SELECT name, definition FROM resource_kinds WHERE name > ? ORDER BY name", nil,
			func(k *definedKind) []any { return []any{&k.Name, store.JSON(&k.Definition)} }, name)
	}), func(read store.Session, theirs definedKind) (v verdict, err error) {
		var ours []byte
		if v.has, err = read.Scan("SELECT definition FROM resource_kinds WHERE name = ?", store.Args{theirs.Name}, &ours); v.has && !bytes.Equal(ours, theirs.Definition) {
			v.clash = "it is defined otherwise here; give both the same definition"
		}
		return v, err
	}, func(tx store.Session, k definedKind) error {
		return tx.Exec("INSERT INTO resource_kinds VALUES (?, ?)", k.Name, store.JSON(k.Definition))
	})
}

type resource struct {
	Kind, Name, Owner string
	Features          json.RawMessage
}

func (r resource) name() string { return r.Kind + "/" + r.Name }

// resources are what users push, people too. One that both have stays as it is here, until its next push.
func (s *Service) resources() kind {
	return kindOf(kindResource, resource.name, reading(s.DB, func(read store.Session, paging client.Paging) (client.Page[resource], error) {
		kind, name, _ := strings.Cut(paging.Cursor, "/")
		return store.Paged(read, paging, "SELECT kind, name, owner, features FROM resources WHERE (kind, name) > (?, ?) ORDER BY kind, name", store.Args{kind, name},
			func(r *resource) []any { return []any{&r.Kind, &r.Name, &r.Owner, store.JSON(&r.Features)} }, resource.name)
	}), func(read store.Session, r resource) (v verdict, err error) {
		v.needs = []string{kindKind + " " + r.Kind}
		v.has, err = read.Scan("SELECT 1 FROM resources WHERE kind = ? AND name = ?", store.Args{r.Kind, r.Name}, new(int))
		return v, err
	}, func(tx store.Session, r resource) error {
		return tx.Exec("INSERT INTO resources VALUES (?, ?, ?, ?)", r.Kind, r.Name, r.Owner, store.JSON(r.Features))
	})
}

func (s *Service) rules() kind {
	return kindOf(kindRule, func(t rules.Transfer) string { return t.Name }, reading(s.DB, rules.Transfers), func(read store.Session, t rules.Transfer) (v verdict, err error) {
		v.has, v.clash, err = t.Fits(read)
		return v, err
	}, func(tx store.Session, t rules.Transfer) error { return t.Take(tx) })
}

func (s *Service) clearances() kind {
	name := func(c client.Clearance) string { return c.Dataset }
	return kindOf(kindClearance, name, reading(s.DB, func(read store.Session, paging client.Paging) (client.Page[client.Clearance], error) {
		return store.ByName(read, paging, "SELECT dataset, reason, author, at FROM clearances WHERE dataset > ? ORDER BY dataset", nil,
			func(c *client.Clearance) []any { return []any{&c.Dataset, &c.Reason, &c.By, store.Time(&c.At)} }, name)
	}), func(read store.Session, c client.Clearance) (v verdict, err error) {
		v.needs = []string{needsConnectionOf(c.Dataset), kindDataset + " " + c.Dataset}
		v.has, err = read.Scan("SELECT 1 FROM clearances WHERE dataset = ?", store.Args{c.Dataset}, new(int))
		if !v.has && strings.HasSuffix(c.Dataset, "*") {
			v.clash = "it would clear this catalog's own datasets too; if that is meant, give it here with `millrace rules clear`"
		}
		return v, err
	}, func(tx store.Session, c client.Clearance) error {
		return tx.Exec("INSERT INTO clearances VALUES (?, ?, ?, ?)", c.Dataset, c.Reason, c.By, store.Millis(c.At))
	})
}
