package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"millrace/connectors"
)

// Check implements connectors.Sink. It writes nothing, so of a server it learns only that it can be read.
func (s *Sink) Check(ctx context.Context) error {
	kind, _ := s.config.kind()
	folder, remedy := s.folder, "correct the connection's url and endpoint, or start those servers"
	if kind == sqliteCatalog && !isObject(folder) {
		remedy = "make the catalog and the table's files readable, and end any program that holds the catalog locked"
	}
	asSetup := func(err error) error {
		if err = s.classify(err); err != nil && !isSetup(err) {
			return &connectors.SetupError{Cause: err.Error(), Remedy: remedy, Guess: kind != sqliteCatalog || isObject(folder)}
		}
		return err
	}
	current, err := s.load(ctx)
	if err == nil && current != nil {
		folder, _ = plainLocation(current.metadata.Location())
		if err = s.admit(ctx, current); err == nil {
			_, err = s.catalog.storage.readFileSet(ctx, current.metadata.CurrentSnapshot(), nil)
		} else if errors.As(err, new(sealedError)) {
			// The sink waits for that to end, and the topology's others need not.
			err = nil
		}
	}
	var filesErr error
	switch {
	case current == nil && kind == restCatalog:
		// It has yet to choose the folder.
	case !isObject(folder):
		filesErr = checkWritable("the table's folder", folder, true)
	case err == nil:
		filesErr = s.catalog.storage.objects.probe(ctx, folder+"/")
	}
	return errors.Join(asSetup(err), asSetup(filesErr), s.catalog.checkWritable())
}

// checkWritable tests, without writing, that path can be written or else created.
func checkWritable(what, path string, isFolder bool) error {
	const mayWrite = 2
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return checkWritable(what, filepath.Dir(path), true)
	case err == nil && info.IsDir() && !isFolder:
		err = syscall.EISDIR
	case err == nil && !info.IsDir() && isFolder:
		err = syscall.ENOTDIR
	case err == nil:
		err = syscall.Access(path, mayWrite)
	}
	if err != nil {
		return setupError("let this user write there, or change the connection's url or warehouse", "%s cannot be written at %s: %v", what, path, err)
	}
	return nil
}
