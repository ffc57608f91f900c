package retire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"millrace/catalog/datasets"
	"millrace/catalog/health"
	"millrace/catalog/registry"
	"millrace/catalog/store"
	"millrace/catalog/usage"
	"millrace/client"
	"millrace/internal/prose"
	"millrace/internal/web"
	"millrace/topology"
)

// candidate is a dataset that someone asks to retire.
type candidate struct {
	item
	client.RetiredDataset
	owner string
	facts *usage.Facts
	// outputs has, by topology, the IDs of the sinks and indexes that are to stop.
	outputs  map[string][]string
	refusal  *client.Refusal
	warnings []string
}

func (c *candidate) refuse(format string, args ...any) {
	if c.refusal == nil || c.refusal.Forcible {
		c.refusal = &client.Refusal{Dataset: c.Name, Reason: fmt.Sprintf(format, args...)}
	}
}

// refuseFor takes a problem for a refusal, and passes any other error on.
func (c *candidate) refuseFor(err error) error {
	if problem, ok := errors.AsType[*web.Problem](err); ok {
		c.refuse("%s", problem.Detail)
		return nil
	}
	return err
}

// object is a refusal that force turns into a warning.
func (p *planning) object(c *candidate, reason string) {
	if p.Force {
		c.warnings = append(c.warnings, c.Name+": "+reason)
	} else if c.refusal == nil {
		c.refusal = &client.Refusal{Dataset: c.Name, Reason: reason, Forcible: true}
	}
}

// vet checks all that needs neither a server nor the other candidates.
func (p *planning) vet(c *candidate) error {
	switch c.facts = p.survey.Of(c.ID); {
	case c.facts == nil:
		c.refuse("its server no longer has it")
	case c.facts.Retirement != 0:
		c.refuse("it is retired already")
	case c.facts.Exempt:
		c.refuse("it has the tag %s; take that away first", client.Keep)
	}
	if c.refusal != nil {
		return nil
	}
	if _, err := registry.Current(p.read, client.KindConnection, c.Shape.Connection); err != nil {
		c.refuse("it is in no registered connection; register its server with `millrace apply`, or use `millrace remove`")
		return c.refuseFor(err)
	}
	err := cmp.Or(p.actor.NeedsTeam(client.Editor, c.owner, "retire "+c.Name), p.actor.NeedsGrant(p.read, c.Shape.Connection, client.Write))
	for i := 0; i < len(c.facts.Writers) && err == nil; i++ {
		err = p.vetWriter(c, c.facts.Writers[i])
	}
	return c.refuseFor(err)
}

func (p *planning) vetWriter(c *candidate, job client.Job) error {
	if job.Namespace != "" {
		c.Accepted = append(c.Accepted, writerKey(job))
		p.object(c, fmt.Sprintf("another engine's job, %s, writes it, and the catalog cannot stop that", usage.JobName(job)))
		return nil
	}
	running, err := p.Health.Running(p.read, job.Name)
	known, failure := health.Lookup(p.read, job.Name)
	own, unread := datasets.AliasOf(p.read, c.Shape.Connection+"."+c.Shape.Table)
	if err = cmp.Or(err, failure, unread, p.actor.NeedsTeam(client.Editor, running.Owner, "stop "+job.Name)); err != nil || known == nil {
		return err
	}
	at := slices.IndexFunc(known.Flow.Nodes, func(n client.Node) bool { return n.Name == job.Part && n.Kind != client.TableNode && n.Shape != nil })
	switch c.owner = cmp.Or(running.Owner, c.owner); {
	case !running.Applied && (running.Writes(job.Part) || running.Opening()):
		c.refuse("%s writes it and runs from a file, so the catalog cannot stop it; run `millrace remove %[1]s/%s` first", job.Name, job.Part)
	case !running.Applied:
		c.warnings = append(c.warnings, fmt.Sprintf("take %s out of the file of %s, which the catalog cannot edit; if it writes again, nothing is deleted", job.Part, job.Name))
	case own.Target != own.Name:
		// To take the sink out would stop the table that has taken its place.
		c.refuse("its name has moved to %s, and %s has not been seen to follow; try again once that runs, or edit it", own.Target, job.Name)
	case at < 0:
		c.refuse("%s has not been planned yet, so it is not known what it writes; try again once it runs", job.Name)
	default:
		node := known.Flow.Nodes[at]
		if c.outputs[job.Name] = append(c.outputs[job.Name], node.ID); node.Kind == client.IndexNode {
			return p.vetPolicies(c, job)
		}
	}
	return nil
}

func (p *planning) vetPolicies(c *candidate, index client.Job) error {
	definition, err := registry.Current(p.read, client.KindTopology, index.Name)
	var doc *topology.Document
	if err == nil {
		doc, err = topology.ReadDocument(index.Name, []byte(definition.Text))
	}
	if err == nil && len(doc.PoliciesOn(index.Part)) > 0 {
		p.object(c, "policies serve it, and would go with it: "+someOf(doc.PoliciesOn(index.Part)))
	}
	return err
}

// vetStorage takes what the server has said.
func (p *planning) vetStorage(c *candidate, found inspection) error {
	if found.err != nil {
		c.refuse("%v", found.err)
		return nil
	}
	c.Seen, c.Stays = found.Storage, whyItStays(found.Storage, p.survey, c.ID)
	switch {
	case len(c.outputs) == 0 && c.Seen == nil:
		c.refuse("its server no longer has it")
	case len(c.outputs) == 0 && c.Stays != "":
		c.refuse("there is no job to stop, and nothing that millrace may delete, since %s; delete it with its server's own tools", c.Stays)
	case c.Seen != nil && c.Stays == "":
		c.Bytes = cmp.Or(c.Seen.Bytes, c.facts.Storage.Bytes)
		// Anyone may call a dataset without an owner theirs, which does not make its data so.
		writer, _, _ := strings.Cut(c.Seen.Writer, "/")
		var owner string
		wasApplied, err := p.read.Scan(lastOwner, store.Args{client.KindTopology, writer}, &owner)
		if err == nil && (wasApplied || len(c.facts.Writers) == 0) {
			err = p.actor.NeedsTeam(client.Editor, owner, "delete what "+writer+" wrote")
		}
		c.owner = cmp.Or(c.owner, owner)
		return c.refuseFor(err)
	}
	return nil
}

// vetReaders leaves out the jobs that read it only for datasets which go too.
func (p *planning) vetReaders(c *candidate, going map[int64]*candidate) {
	var readers []string
	for _, read := range readsOf(p.survey, c.facts, p.now) {
		targets := c.facts.Feeds[read.Reader]
		stays := func(id int64) bool { return going[id] == nil || going[id].outputs[read.Reader] == nil }
		if read.By != client.SeenByLineage || len(targets) == 0 || slices.ContainsFunc(targets, stays) {
			c.Accepted, readers = append(c.Accepted, readerKey(read)), append(readers, usage.SpellRead(read))
		}
	}
	if readers != nil {
		p.object(c, "it is read by "+someOf(readers))
	}
	if p.now.Sub(c.facts.SeenSince) < usage.Recent {
		c.warnings = append(c.warnings, fmt.Sprintf("%s may have readers that the catalog cannot see: %s", c.Name, c.facts.Unseen))
	}
}

// readsOf returns the reads that count against retiring a dataset at some time, with those of its files under another name.
func readsOf(survey *usage.Survey, f *usage.Facts, at time.Time) []client.LastRead {
	reads := slices.Clone(f.Reads)
	for _, twin := range f.Twins {
		reads = append(reads, survey.Of(twin.ID).Reads...)
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(reads, func(read client.LastRead) bool {
		leftOut := seen[readerKey(read)] || !read.At.IsZero() && at.Sub(read.At) > usage.Recent
		seen[readerKey(read)] = seen[readerKey(read)] || !leftOut
		return leftOut
	})
}

func readerKey(read client.LastRead) string { return read.By + " " + read.Reader }
func writerKey(job client.Job) string       { return "writer " + usage.JobName(job) }

// someOf lists phrases that may have commas of their own.
func someOf(phrases []string) string { return prose.Some(phrases, 5, "; ") }
