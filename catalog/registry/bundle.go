package registry

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"millrace/catalog/access"
	"millrace/catalog/datasets"
	"millrace/catalog/store"
	"millrace/client"
	"millrace/topology"
)

// topicsOf declares those of a connection's tables that are topics, whose columns are known, and that it does not declare itself.
// Those that are pinned are not looked up again.
func topicsOf(s store.Session, connection version, tables []string, pinned map[string]topology.Topic) (map[string]topology.Topic, error) {
	doc, err := topology.ReadDocument(connection.Name, []byte(connection.Text))
	if err != nil || doc.Field("type").Value != topology.Kafka {
		return nil, err
	}
	topics := maps.Clone(pinned)
	for _, table := range tables {
		shape, err := datasets.ShapeOf(s, connection.Name, table)
		if err != nil {
			return nil, err
		}
		if _, isPinned := pinned[table]; isPinned || shape == nil || len(shape.Fields) == 0 || shape.Format == "" || doc.HasTable(table) {
			continue
		}
		topic := topology.Topic{Topic: shape.Location.Name, Format: shape.Format, Key: shape.Key}
		for _, field := range shape.Fields {
			topic.Columns = append(topic.Columns, [2]string{field.Name, field.Type})
		}
		if topics == nil {
			topics = map[string]topology.Topic{}
		}
		topics[table] = topic
	}
	return topics, nil
}

// textFor returns a connection's YAML as one topology is to read it.
func (n need) textFor(connection version) (string, error) {
	if len(n.Topics) == 0 {
		return connection.Text, nil
	}
	doc, err := topology.ReadDocument(connection.Name, []byte(connection.Text))
	if err != nil {
		return "", err
	}
	return doc.WithTopics(n.Topics), nil
}

// Resolve gives a file that runs without being applied the registered connections that it names.
func (s *Service) Resolve(ctx context.Context, actor access.Actor, wanted client.Needs) (client.Bundle, error) {
	read, bundle := s.DB.Read(ctx), client.Bundle{Connections: map[string]string{}}
	all := map[string][]string{}
	maps.Copy(all, wanted.Tables)
	targets, err := targetsFor(read, actor, wanted.Names, all)
	if bundle.Aliases = targets; err != nil {
		return bundle, err
	}
	for name, tables := range all {
		connection, err := latest(read, client.KindConnection, name)
		if err == nil && !connection.exists() {
			continue
		}
		var n need
		if _, isAsked := wanted.Tables[name]; err == nil && isAsked {
			err = actor.NeedsGrant(read, name, client.Read)
		}
		if err == nil {
			n.Topics, err = topicsOf(read, connection, tables, nil)
		}
		if err == nil {
			bundle.Connections[name], err = n.textFor(connection)
		}
		if err != nil {
			return bundle, err
		}
	}
	return bundle, nil
}

// Assignments returns the applied topologies that an actor may run, unless nothing has changed since a revision.
func (s *Service) Assignments(ctx context.Context, actor access.Actor, known string) (assigned client.Assignments, _ error) {
	if err := actor.Needs(client.Editor, "run topologies"); err != nil {
		return assigned, err
	}
	read := s.DB.Read(ctx)
	for {
		revision, err := revisionOf(read)
		if err != nil || revision == assigned.Revision {
			// Nothing was applied while the list was read.
			return assigned, err
		}
		if assigned = (client.Assignments{Revision: revision}); revision == known {
			return assigned, nil
		}
		if assigned.Topologies, err = bundlesFor(read, actor); err != nil {
			return assigned, err
		}
	}
}

func revisionOf(s store.Session) (string, error) {
	revision, err := s.Revision()
	return strconv.FormatInt(revision, 10), err
}

func bundlesFor(s store.Session, actor access.Actor) (bundles []client.Bundle, _ error) {
	topologies, err := store.List(s, selectVersion+areCurrent+"WHERE d.kind = ? AND (? OR v.owner = ? OR v.owner NOT IN (SELECT name FROM teams)) ORDER BY d.name",
		store.Args{client.KindTopology, actor.IsAdmin(), actor.Team}, (*version).fields)
	topologies = slices.DeleteFunc(topologies, func(t version) bool { return !actor.IsAdmin() && !actor.Owns(t.Owner) })
	connections := map[string]version{}
	for _, t := range topologies {
		bundle := client.Bundle{Name: t.Name, Version: t.Version, Owner: t.Owner, Connections: map[string]string{}}
		if bundle.Text, err = textToRun(s, t); err != nil {
			return nil, err
		}
		for name, n := range t.needs {
			if _, loaded := connections[name]; !loaded {
				if connections[name], err = latest(s, client.KindConnection, name); err != nil {
					return nil, err
				}
			}
			if bundle.Connections[name], err = n.textFor(connections[name]); err != nil {
				return nil, err
			}
		}
		bundles = append(bundles, bundle)
	}
	return bundles, err
}
