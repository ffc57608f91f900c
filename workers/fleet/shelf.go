package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"gocloud.dev/blob"

	"millrace/connectors"
)

// Shelf is where a fleet keeps its checkpoints. Under FLEET/TOPOLOGY/ it has these, which are a stored format:
//
//	owners/TASK.FENCE.VERSION      empty; written on taking a task over, with the topology's version
//	manifests/TASK.FENCE.SERIAL    a checkpoint; the greatest counts
//	files/TASK.FENCE.SERIAL        a file of one or more checkpoints
//
// A new owner writes its name first, and then looks for a manifest. An owner deletes files only if it has written a
// manifest without them, and then has seen no later owner. So one that was frozen deletes nothing that its successor
// needs, provided that a listing shows every write that has ended.
type Shelf struct {
	bucket bucket
	// place is for people.
	place, prefix string
}

// plainChecksums suits every store that speaks S3. Manifests have checksums of their own.
const plainChecksums = "request_checksum_calculation=when_required&response_checksum_validation=when_required"

// The kinds of object.
const (
	owners    = "owners"
	manifests = "manifests"
	files     = "files"
)

// OpenShelf takes a folder, or an s3:// URL.
func OpenShelf(ctx context.Context, place, fleet string) (_ *Shelf, err error) {
	s := &Shelf{prefix: fleet}
	address, options, _ := strings.Cut(place, "?")
	switch scheme, rest, isURL := strings.Cut(address, "://"); {
	case !isURL:
		s.place, s.bucket = place, folder(place)
		err = os.MkdirAll(place, 0o700)
	case scheme != "s3" || strings.Contains(rest, "@"):
		return nil, errors.New("give a folder, or s3://BUCKET/PREFIX with the keys in the AWS_ variables")
	default:
		name, prefix, _ := strings.Cut(rest, "/")
		var opened s3
		opened.Bucket, err = blob.OpenBucket(ctx, "s3://"+name+"?"+options+"&"+plainChecksums)
		s.place, s.prefix, s.bucket = address, path.Join(prefix, fleet), opened
	}
	return s, err
}

// Close ends its connections.
func (s *Shelf) Close() error { return s.bucket.Close() }

// explain takes every failure of the store for one that may pass.
func (s *Shelf) explain(err error) error {
	if err == nil {
		return nil
	}
	return connectors.Retry(fmt.Errorf("the checkpoints in %s: %w", s.place, err))
}

// label is the last part of an object's key.
type label struct {
	task   string
	fence  connectors.Fence
	serial int
}

func (l label) String() string { return fmt.Sprintf("%s.%d.%d", l.task, l.fence, l.serial) }

func (l label) compare(other label) int {
	return cmp.Or(cmp.Compare(l.fence, other.fence), cmp.Compare(l.serial, other.serial))
}

func parseLabel(text string) (l label, ok bool) {
	parts := strings.Split(text, ".")
	if len(parts) != 3 {
		return l, false
	}
	fence, fenceErr := strconv.ParseUint(parts[1], 10, 64)
	serial, serialErr := strconv.Atoi(parts[2])
	return label{parts[0], connectors.Fence(fence), serial}, fenceErr == nil && serialErr == nil
}

func (s *Shelf) key(topology, kind, name string) string {
	return path.Join(s.prefix, topology, kind) + "/" + name
}

// list returns a topology's objects of one kind, the latest last.
func (s *Shelf) list(ctx context.Context, topology, kind string) (labels []label, _ error) {
	names, err := s.bucket.names(ctx, s.key(topology, kind, ""))
	if err != nil {
		return nil, s.explain(err)
	}
	for _, name := range names {
		if l, ok := parseLabel(name); ok {
			labels = append(labels, l)
		}
	}
	slices.SortFunc(labels, label.compare)
	return labels, nil
}

func (s *Shelf) remove(ctx context.Context, topology, kind string, labels []label, doomed func(label) bool) error {
	for _, l := range labels {
		if !doomed(l) {
			continue
		}
		if err := s.bucket.remove(ctx, s.key(topology, kind, l.String())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s.explain(err)
		}
	}
	return nil
}

// Version returns the one of a topology with which a task of it was last taken over, or 0.
func (s *Shelf) Version(ctx context.Context, topology string) (int, error) {
	labels, err := s.list(ctx, topology, owners)
	if len(labels) == 0 {
		return 0, err
	}
	return labels[len(labels)-1].serial, nil
}
