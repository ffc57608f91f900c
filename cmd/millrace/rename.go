package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/app"
	"millrace/internal/app/api"
	"millrace/topology"
	"millrace/topology/planner"
)

// renamedFile is an entry of what `rename --json` prints.
type renamedFile struct {
	File    string                 `json:"file"`
	Lines   []topology.ChangedLine `json:"lines"`
	content []byte
}

func newRename() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rename OLD NEW FILE...",
		Short: "Rewrite a view's or a dataset's name in files",
		Long: `Rewrite the name in SQL, sinks, reports, indexes, policies and tests. Comments and layout stay as they are. If one
file has a mistake, none is written.

A renamed view rebuilds nothing. Nor does a dataset, once its new name is an alias: see ` + "`millrace alias`.",
		Example: "millrace rename inventory free_slots ads.yaml --dry-run\nmillrace rename lake.ads.inventory lake.ads.stock *.yaml",
		Args:    cobra.MinimumNArgs(3),
	}
	server, dryRun, asJSON := fileFlags(cmd), cmd.Flags().Bool("dry-run", false, "print the diff, and write nothing"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, err := renameIn(args[0], args[1], args[2:])
		if err != nil {
			return app.Mistake(err)
		}
		for _, f := range files {
			if !*dryRun {
				if err := f.write(); err != nil {
					return err
				}
			}
			if !*asJSON {
				f.print(cmd, *dryRun)
			}
		}
		if strings.Contains(args[0], ".") && !areOneDataset(cmd.Context(), server, args[0], args[1]) {
			cmd.PrintErrf("Note: no catalog says that %s is an alias of %s. Unless the table is renamed on its server, run\n"+
				"`millrace alias add %[1]s %[2]s` before you apply; otherwise a sink would load a new table.\n", args[1], args[0])
		}
		if *asJSON {
			return printJSON(cmd, map[string]any{"files": files})
		}
		return nil
	}
	return cmd
}

func areOneDataset(ctx context.Context, server *api.Client, oldName, newName string) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	catalog, err := server.Catalog()
	if err != nil {
		return false
	}
	names, _ := catalog.Names(ctx, oldName) // Files can be renamed with no catalog at hand.
	return slices.ContainsFunc(names, func(a client.Alias) bool { return a.Name == newName })
}

// renameIn passes over the files that do not have the name.
func renameIn(oldName, newName string, paths []string) (files []renamedFile, mistakes error) {
	if err := topology.CheckRenaming(oldName, newName); err != nil {
		return nil, err
	}
	var known []string
	for _, path := range paths {
		source, err := topology.ReadSource(path)
		var doc *topology.Document
		if err == nil {
			doc, err = topology.ReadDocument(path, source.Content)
		}
		if err != nil {
			mistakes = errors.Join(mistakes, err)
			continue
		}
		names := doc.Views()
		if strings.Contains(oldName, ".") {
			names = nil
			for _, mention := range doc.Mentions(os.LookupEnv, planner.TablesIn) {
				names = append(names, mention.Name)
			}
		} else if !slices.Contains(names, oldName) {
			known = append(known, names...)
			continue
		}
		renamed, err := planner.Renamer(os.LookupEnv).Rename(path, source.Content, oldName, newName)
		if known, mistakes = append(known, names...), errors.Join(mistakes, err); len(renamed.Lines) > 0 {
			files = append(files, renamedFile{path, renamed.Lines, renamed.Content})
		}
	}
	if mistakes == nil && len(files) == 0 {
		return nil, fmt.Errorf("no file has the name %q%s", oldName, topology.Suggest(oldName, slices.Compact(slices.Sorted(slices.Values(known)))))
	}
	return files, mistakes
}

// write replaces the file in one step, and keeps its permissions and any link to it.
func (f renamedFile) write() error {
	path, err := filepath.EvalSymlinks(f.File)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, f.content, 0o600)
}

// print gives a diff no lines of context, since those might hold a password.
func (f renamedFile) print(cmd *cobra.Command, diff bool) {
	if !diff {
		cmd.Printf("%s: %s changed\n", f.File, english.Plural(len(f.Lines), "line", ""))
		return
	}
	cmd.Printf("--- %s\n+++ %[1]s\n", f.File)
	for _, line := range f.Lines {
		cmd.Printf("@@ -%d +%[1]d @@\n-%s\n+%s\n", line.Number, line.Before, line.After)
	}
}
