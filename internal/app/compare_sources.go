package app

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"millrace/client"
	"millrace/internal/app/api"
	"millrace/internal/web"
	"millrace/topology"
)

// TopologyFile implements api.Backend.
func (r *Runner) TopologyFile(ctx context.Context, name string) (file client.TopologyFile, _ error) {
	s, err := r.slot(slotID(ctx, name))
	if err != nil {
		return file, err
	}
	if s.source.Stored {
		return file, api.NotFound(name + " is applied in a catalog; give --server that one's address")
	}
	doc, err := topology.ReadDocument(s.source.File, s.source.Content)
	if err != nil {
		return file, err
	}
	file.Bundle = client.Bundle{Name: s.name, Owner: s.owner, Text: doc.Withheld(), Connections: s.source.Registered}
	file.Path, err = filepath.Abs(s.source.File)
	return file, err
}

// version is a topology that is one side of a comparison.
type version struct {
	topology.Source
	label string
	// number is 0 unless it is applied.
	number int
	// withheld says that its process has kept back any secret that it spells out.
	withheld bool
}

// versionOf finds a file, NAME@VERSION, or NAME as it is applied or else as it runs.
func (c *comparer) versionOf(ctx context.Context, side string) (v version, err error) {
	if v.label = side; c.isFile(side) {
		v.Source, err = ReadSource(ctx, side, c.Names)
		return v, err
	}
	name, digits, numbered := strings.Cut(side, "@")
	if number, err := strconv.ParseUint(digits, 10, 31); name == "" || numbered && (err != nil || number == 0) {
		return v, Mistake(fmt.Errorf("%q is neither a file, nor NAME or NAME@VERSION of a topology, nor CONNECTION.TABLE", side))
	} else if numbered {
		v.number = int(number)
	}
	bundle, err := c.Names.Bundle(ctx, name, v.number)
	if err == nil {
		v.Source, v.number, v.label = sourceOf(bundle), bundle.Version, fmt.Sprint(name, "@", bundle.Version)
	}
	if numbered || !isNotFound(err) {
		return v, err
	}
	file, err := c.Names.TopologyFile(ctx, name)
	v.Source, v.withheld = topology.Source{File: file.Path, Content: []byte(file.Text), Registered: file.Connections}, true
	return v, err
}

func isNotFound(err error) bool { return web.StatusOf(err) == http.StatusNotFound }

// restore takes the secrets that were withheld from another file, which may be empty.
func (v *version) restore(from topology.Source) error {
	if !v.withheld {
		return nil
	}
	doc, err := topology.ReadDocument(v.File, v.Content)
	if err != nil {
		return err
	}
	// The other's mistakes are reported when it is read.
	other, _ := topology.ReadDocument(from.File, from.Content)
	text, lacking := doc.Restore(other)
	if v.Content = []byte(text); len(lacking) > 0 {
		return Mistake(fmt.Errorf("%s spells out a secret in %s, which its process does not hand out; name a copy of its file in its place", v.label, strings.Join(lacking, " and ")))
	}
	return nil
}

// prepareTraceless plans a topology so that reading its sources is not taken for its running.
func (c *comparer) prepareTraceless(ctx context.Context, v version) (*Job, error) {
	if err := checkSet(v.Source); err != nil {
		return nil, err
	}
	job, err := Prepare(ctx, v.Source, Resources{Memory: planningMemory, traceless: true})
	if err == nil {
		c.jobs = append(c.jobs, job)
	}
	return job, err
}

// UnsetError says that a topology lacks only variables or files that its connections need, which another process may have.
type UnsetError struct{ error }

func (e UnsetError) Unwrap() error { return e.error }

// checkSet leaves any other mistake to be reported with those in the SQL.
func checkSet(source topology.Source) error {
	_, err := source.Parse(os.LookupEnv)
	if source.Offline = true; err != nil {
		if _, mistakes := source.Parse(os.LookupEnv); mistakes == nil {
			return UnsetError{err}
		}
	}
	return nil
}
