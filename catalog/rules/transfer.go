package rules

import (
	"reflect"
	"time"

	"millrace/catalog/store"
	"millrace/client"
)

// Transfer is a rule's current version, on its way to another catalog. Text is empty for a shipped one.
type Transfer struct {
	Name, Text, Mode, Webhook, Author string
	Params                            map[string]any
	At                                time.Time
}

// Transfers lists the rules that an admin has stored or changed. They fit on one page.
func Transfers(s store.Session, _ client.Paging) (page client.Page[Transfer], _ error) {
	all, err := current(s)
	for _, v := range all {
		if v.number > 0 {
			page.Items = append(page.Items, Transfer{v.name, v.text, v.mode, v.webhook, v.author, v.params, v.at})
		}
	}
	return page, err
}

// Fits reports whether this catalog has the rule already, in any mode, or else what speaks against taking it.
func (t Transfer) Fits(s store.Session) (has bool, clash string, _ error) {
	ours, err := latest(s, t.Name)
	if has = ours.script() != ""; has && (ours.text != t.Text || len(ours.params)+len(t.Params) > 0 && !reflect.DeepEqual(ours.params, t.Params)) {
		clash = "its script or its parameters differ; see `millrace rules show " + t.Name + "` on each"
	}
	return has, clash, err
}

// Take stores a gate as advice, since this catalog's teams have yet to meet it.
func (t Transfer) Take(tx store.Session) error {
	ours, err := latest(tx, t.Name)
	if err != nil {
		return err
	}
	if t.Mode != client.Off {
		t.Mode = client.Advice
	}
	return version{t.Name, t.Text, t.Mode, t.Webhook, ours.number + 1, t.Params, t.Author, "merged from another catalog", t.At}.insert(tx)
}

func (v version) insert(tx store.Session) error {
	return tx.Exec("INSERT INTO rule_versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", v.name, v.number, v.text, v.mode, store.JSON(v.params), v.webhook, v.author, store.Millis(v.at), v.note)
}
