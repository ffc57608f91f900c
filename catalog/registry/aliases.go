package registry

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/internal/web"
	"millrace/topology"
	"millrace/topology/planner"
)

// Workers never see an alias. A topology is handed to them with each one's target in its place, so its plan, its
// state and its sinks are the same under every name.

func (s *Service) mentionsIn(text string) []topology.Mention {
	doc, err := topology.ReadDocument("", []byte(text))
	if err != nil {
		return nil
	}
	return doc.Mentions(s.Lookup, planner.TablesIn)
}

// naming is what the names in a topology stand for.
type naming struct {
	// targets has the names that are not their own target.
	targets  map[string]string
	warnings []string
}

// look lets a text go on using the closed names of an earlier one. Its error is topology.Problems for mistakes.
func (s *Service) look(read store.Session, mentions []topology.Mention, before string) (n naming, _ error) {
	var problems topology.Problems
	for _, mention := range mentions {
		alias, err := datasets.AliasOf(read, mention.Name)
		if err != nil {
			return n, err
		}
		if alias.Target != alias.Name {
			if n.targets == nil {
				n.targets = map[string]string{}
			}
			n.targets[alias.Name] = alias.Target
			if err := checkWritten(read, mention, &problems); err != nil {
				return n, err
			}
		}
		if alias.State == client.NameOpen {
			continue
		}
		successor, err := datasets.Successor(read, alias)
		if err != nil {
			return n, err
		}
		remedy := "`millrace rename " + alias.Name + " " + successor + " FILE` changes it"
		switch {
		case alias.State == client.NameDropped:
			problems.Add(mention.At, "%s is now named %s; %s", alias.Name, successor, remedy)
		case !slices.ContainsFunc(s.mentionsIn(before), func(m topology.Mention) bool { return m.Name == alias.Name }):
			problems.Add(mention.At, "%s is closed to new users, and is now named %s; %s", alias.Name, successor, remedy)
		default:
			n.warnings = append(n.warnings, "the name "+alias.Name+" is going away; "+remedy)
		}
	}
	n.warnings = slices.Compact(slices.Sorted(slices.Values(n.warnings)))
	return n, problems.Err()
}

// checkWritten refuses an alias in a sink if its target is a declared table's name, which only readers know.
func checkWritten(read store.Session, mention topology.Mention, problems *topology.Problems) error {
	if !mention.Writes {
		return nil
	}
	d, err := datasets.Describe(read, mention.Name)
	if err == nil && (d.Type == topology.Kafka || d.Type == topology.HBase) && strings.TrimPrefix(d.Location.Name, "default:") != d.Table {
		problems.Add(mention.At, "%s stands for a table that its connection declares; a sink writes to that as %s", mention.Name, d.Location.Name)
	}
	return err
}

// resolveAliases puts each alias's target in its place in the text that is planned. It returns what that text uses,
// and the other connections that the file names.
func (d *draft) resolveAliases(written map[string]topology.Use, before string) (uses map[string]topology.Use, err error) {
	if d.naming, err = d.look(d.read, d.doc.Mentions(d.Lookup, planner.TablesIn), before); err != nil || d.naming.targets == nil {
		return written, err
	}
	if d.source.Content, err = planner.Renamer(d.Lookup).Resolve(d.source.File, d.source.Content, d.naming.targets); err != nil {
		return nil, err
	}
	resolved, err := topology.ReadDocument(d.source.File, d.source.Content)
	if err != nil {
		return nil, err
	}
	uses = maps.Clone(written)
	maps.Copy(uses, resolved.Uses(d.Lookup, planner.TablesIn))
	return uses, nil
}

// targetsFor returns what the aliases of a file that is not applied stand for, and adds their connections to those
// that it wants. Such a file may be an old user of a closed name, so only a dropped one is refused.
func targetsFor(s store.Session, actor access.Actor, names []string, wanted map[string][]string) (map[string]string, error) {
	targets, asked := map[string]string{}, maps.Clone(wanted)
	for _, name := range names {
		alias, err := datasets.AliasOf(s, name)
		if err != nil {
			return nil, err
		}
		named, _, _ := strings.Cut(name, ".")
		_, isAsked := asked[named]
		if alias.State == client.NameDropped && isAsked {
			successor, err := datasets.Successor(s, alias)
			return nil, cmp.Or[error](err, web.Problemf(http.StatusGone, "%s is now named %s; `millrace rename %[1]s %[2]s FILE` changes it", name, successor))
		}
		if alias.Target != name && (isAsked || actor.NeedsGrant(s, named, client.Read) == nil) {
			connection, table, _ := strings.Cut(alias.Target, ".")
			targets[name], wanted[connection] = alias.Target, append(wanted[connection], table)
			if _, listed := wanted[named]; !listed {
				// The file compares it with its own.
				wanted[named] = nil
			}
		}
	}
	return targets, nil
}

// pin notes each alias with the connection of its target, so that a change of target makes a new version.
func (n needs) pin(targets map[string]string) {
	for name, target := range targets {
		connection, _, _ := strings.Cut(target, ".")
		pinned := n[connection]
		if pinned.Aliases == nil {
			pinned.Aliases = map[string]string{}
		}
		pinned.Aliases[name] = target
		n[connection] = pinned
	}
}

func (n needs) targets() map[string]string {
	targets := map[string]string{}
	for _, pinned := range n {
		maps.Copy(targets, pinned.Aliases)
	}
	return targets
}

// storeResolved also makes sure that no name has moved or been dropped since the plan was made.
func (s *Service) storeResolved(tx store.Session, v version) error {
	targets := v.needs.targets()
	now, err := s.look(tx, s.mentionsIn(v.Text), v.Text)
	if errors.As(err, new(topology.Problems)) || err == nil && !maps.Equal(now.targets, targets) {
		return errOvertaken
	}
	if err != nil || len(targets) == 0 {
		return cmp.Or(err, tx.Exec("DELETE FROM resolved_texts WHERE topology = ?", v.Name))
	}
	text, err := planner.Renamer(s.Lookup).Resolve(client.KindTopology+"/"+v.Name, []byte(v.Text), targets)
	if err != nil {
		return web.Problemf(http.StatusConflict, "%v", err)
	}
	return tx.Exec("REPLACE INTO resolved_texts VALUES (?, ?)", v.Name, string(text))
}

// textToRun is that of a topology's current version.
func textToRun(s store.Session, t version) (text string, err error) {
	if text = t.Text; len(t.needs.targets()) > 0 {
		_, err = s.Scan("SELECT text FROM resolved_texts WHERE topology = ?", store.Args{t.Name}, &text)
	}
	return text, err
}

// spelling lists the applied topologies that spell a name, and how.
func (s *Service) spelling(read store.Session, name string) (topologies []version, users []client.NameUser, _ error) {
	// Only a variable could hide the last part of a name.
	likely, err := store.List(read, selectVersion+areCurrent+"WHERE d.kind = ? AND (INSTR(v.text, ?) > 0 OR INSTR(v.text, '${') > 0) ORDER BY d.name",
		store.Args{client.KindTopology, name[strings.LastIndex(name, ".")+1:]}, (*version).fields)
	for _, t := range likely {
		mentions := slices.DeleteFunc(s.mentionsIn(t.Text), func(m topology.Mention) bool { return m.Name != name })
		if len(mentions) > 0 {
			writes := slices.ContainsFunc(mentions, func(m topology.Mention) bool { return m.Writes })
			topologies, users = append(topologies, t), append(users, client.NameUser{Way: client.ByTopology, Name: t.Name, Owner: t.Owner, Writes: writes})
		}
	}
	return topologies, users, err
}

// UsersOfName lists the applied topologies that spell a dataset's name.
func (s *Service) UsersOfName(read store.Session, name string) ([]client.NameUser, error) {
	_, users, err := s.spelling(read, name)
	return users, err
}

// Follow gives a new version to each applied topology that spells one of some names, whose target has just changed.
func (s *Service) Follow(tx store.Session, actor access.Actor, names []string, note string) error {
	followed := map[string]bool{}
	for _, name := range names {
		topologies, _, err := s.spelling(tx, name)
		for _, t := range topologies {
			if err == nil && !followed[t.Name] {
				followed[t.Name], err = true, s.repin(tx, actor, t, note)
			}
		}
		if err != nil {
			return err
		}
	}
	return tx.Revise()
}

func (s *Service) repin(tx store.Session, actor access.Actor, t version, note string) error {
	// The mover answers for the target, so the topology's team needs no grant on it.
	d := &draft{Service: s, read: tx, actor: access.Root, old: t, next: changeTo(t, t.Text, t.Owner).next}
	d.source = topology.Source{File: client.KindTopology + "/" + t.Name, Content: []byte(t.Text), Registered: map[string]string{}, Stored: true, Offline: true}
	var err error
	if d.doc, err = topology.ReadDocument(d.source.File, d.source.Content); err == nil {
		err = d.resolve(t.needs)
	}
	var parsed *topology.Topology
	if err == nil {
		parsed, err = d.source.Parse(s.Lookup)
	}
	if errors.As(err, new(topology.Problems)) {
		return web.Problemf(http.StatusConflict, "topology %s could not follow the name:\n%v", t.Name, err)
	} else if err != nil {
		return err
	}
	d.next.Author, d.next.At, d.next.Note = actor.Name, time.Now(), note
	if err := s.store(tx, change{old: t, next: d.next, placement: parsed.Placement}, client.Flow{Notify: parsed.Notify}); err != nil {
		return err
	}
	return actor.Did(tx, client.Update, client.KindTopology, t.Name, "version %d: %s", d.next.Version, note)
}
