package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/spf13/cobra"

	"millrace/catalog/resources"
	"millrace/client"
	"millrace/internal/app"
)

const maxKindBytes, maxPushBytes = 256 << 10, 16 << 20

func newResources() *cobra.Command {
	cmd := asking(&cobra.Command{Use: "resources [KIND]", Short: "List the kinds of resource that rules judge, or one's features; define and push your own", Args: cobra.MaximumNArgs(1)},
		func(ctx context.Context, catalog client.Catalog, args []string) ([]client.Kind, error) {
			if len(args) == 0 {
				return catalog.Kinds(ctx)
			}
			kind, err := catalog.Kind(ctx, args[0])
			return []client.Kind{kind}, err
		}, func(cmd *cobra.Command, kinds []client.Kind) {
			if cmd.Flags().NArg() > 0 {
				printKind(cmd, kinds[0])
				return
			}
			printTable(cmd, "KIND\tFEATURES\tDESCRIPTION", "", kinds, func(k client.Kind) []any { return []any{k.Name, len(k.Features), k.Description} })
		})
	define := &cobra.Command{Use: "define FILE", Short: "Define a kind of your own, or change its features", Args: cobra.ExactArgs(1), ValidArgsFunction: completeFiles}
	cmd.AddCommand(newResourceList(), newPush(),
		asking(define, func(ctx context.Context, catalog client.Catalog, args []string) (client.Kind, error) {
			kind, err := readKind(define, args[0])
			if err != nil {
				return kind, err
			}
			return catalog.PutKind(ctx, kind)
		}, printKind),
		telling(&cobra.Command{Use: "undefine KIND", Short: "Remove a kind of your own, with its resources", Args: cobra.ExactArgs(1)}, "Removed the kind %s.",
			func(ctx context.Context, catalog client.Catalog, args []string) error {
				return catalog.DeleteKind(ctx, args[0])
			}),
		telling(&cobra.Command{Use: "delete KIND NAME", Short: "Delete a resource that was pushed", Args: cobra.ExactArgs(2)}, "Deleted the %s %s.",
			func(ctx context.Context, catalog client.Catalog, args []string) error {
				return catalog.DeleteResource(ctx, args[0], args[1])
			}))
	return cmd
}

func printKind(cmd *cobra.Command, kind client.Kind) {
	printTable(cmd, "FEATURE\tTYPE\tDESCRIPTION", "", kind.Features, func(f client.Feature) []any { return []any{f.Name, f.Type, f.Description} })
}

// readText returns a file of up to some bytes as UTF-8.
func readText(cmd *cobra.Command, path string, most int64) ([]byte, error) {
	if err := checkFile(path); err != nil {
		return nil, app.Mistake(err)
	}
	in, err := inputs{stdin: cmd.InOrStdin()}.open(cmd.Context(), path)
	if err != nil {
		return nil, err
	}
	defer in.close()
	text, err := io.ReadAll(io.LimitReader(in, most+1))
	switch {
	case err != nil:
	case int64(len(text)) > most:
		err = app.Mistake(fmt.Errorf("%s has over %d KiB, which is the limit", shownFile(path), most>>10))
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		err = app.Mistake(fmt.Errorf("%s is not UTF-8 text; save it as that", shownFile(path)))
	}
	return text, err
}

func readKind(cmd *cobra.Command, path string) (kind client.Kind, _ error) {
	text, err := readText(cmd, path, maxKindBytes)
	if err != nil {
		return kind, err
	}
	if err := yaml.UnmarshalWithOptions(text, &kind, yaml.Strict()); err != nil {
		return kind, app.Mistake(fmt.Errorf("%s: %s; a kind has name, description, owner and a list of features, each with name, type and description", path, yaml.FormatError(err, false, false)))
	}
	if err := resources.CheckKind(kind); err != nil {
		return kind, app.Mistake(fmt.Errorf("%s: %w", path, err))
	}
	return kind, nil
}

// valueOf spells a feature's, and with why the reason that it is unknown.
func valueOf(r client.Resource, feature string, why bool) string {
	if reason, unknown := r.Unknown[feature]; unknown && why {
		return "unknown: " + reason
	} else if unknown {
		return "unknown"
	}
	if text, isText := r.Features[feature].(string); isText || r.Features[feature] == nil {
		return cmp.Or(text, "-")
	}
	spelled, _ := json.Marshal(r.Features[feature]) // It came from JSON.
	return string(spelled)
}

func newResourceList() *cobra.Command {
	var kind client.Kind
	return asking(&cobra.Command{Use: "list KIND", Short: "List a kind's resources", Long: "With --json, each has all its features.", Args: cobra.ExactArgs(1)},
		func(ctx context.Context, catalog client.Catalog, args []string) (_ []client.Resource, err error) {
			if kind, err = catalog.Kind(ctx, args[0]); err != nil {
				return nil, err
			}
			return everything(ctx, func(ctx context.Context, paging client.Paging) (client.Page[client.Resource], error) {
				return catalog.Resources(ctx, args[0], paging)
			})
		}, func(cmd *cobra.Command, all []client.Resource) {
			shown := []string{"name", "owner", "team"}
			if kind.Pushed {
				shown = slices.DeleteFunc(resources.FeatureNames(kind), func(name string) bool {
					return name == "kind" || name == "owner_is" || name == "owner" && kind.Name == client.KindPerson
				})
			}
			printTable(cmd, strings.ToUpper(strings.Join(shown, "\t")), "There is none.", all, func(r client.Resource) (cells []any) {
				for _, name := range shown {
					cells = append(cells, valueOf(r, name, false))
				}
				return cells
			})
		})
}

func newPush() *cobra.Command {
	cmd := &cobra.Command{
		Use: "push KIND FILE", Short: "Push people, or resources of your own kind, from CSV or JSON",
		Long:    fmt.Sprintf("Each row or object has name, perhaps owner, and features. It replaces the resource of that name. All are\nstored or none, up to %d at once. - is standard input.", resources.MaxPush),
		Example: "millrace resources push person people.csv", Args: cobra.ExactArgs(2),
	}
	replace := cmd.Flags().Bool("replace", false, "also remove those that the file does not name")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (done client.Pushed, _ error) {
		text, err := readText(cmd, args[1], maxPushBytes)
		if err != nil {
			return done, err
		}
		kind, err := catalog.Kind(ctx, args[0])
		if err != nil {
			return done, err
		}
		pushed, err := resources.ReadFile(kind, shownFile(args[1]), text)
		if err != nil {
			return done, app.Mistake(err)
		}
		return catalog.Push(ctx, args[0], client.Push{Resources: pushed, Replace: *replace})
	}, func(cmd *cobra.Command, done client.Pushed) {
		cmd.Printf("%d added, %d changed, %d unchanged, %d removed\n", done.Added, done.Changed, done.Unchanged, done.Removed)
	})
}
