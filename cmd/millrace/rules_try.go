package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"millrace/catalog"
	"millrace/catalog/resources"
	"millrace/catalog/rules/script"
	"millrace/client"
	"millrace/internal/app"
	"millrace/topology"
)

func completeRules(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return []string{"star"}, cobra.ShellCompDirectiveFilterFileExt
}

func readScript(cmd *cobra.Command, path string) (string, error) {
	text, err := readText(cmd, path, script.MaxBytes)
	return string(text), err
}

// tried is what `rules test --json` prints.
type tried struct {
	OK    bool                      `json:"ok"`
	Files map[string][]script.Trial `json:"files"`
}

func newRuleTest() *cobra.Command {
	cmd := &cobra.Command{
		Use: "test FILE...", Short: "Run rules' own tests, with no catalog",
		Long: "A kind that is not built in has the features that the tests give it, unless --kind-file defines it.\nExits 3 if a test fails.",
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: completeRules,
	}
	kindFiles, asJSON := cmd.Flags().StringArray("kind-file", nil, "a file that defines a kind of your own"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source := script.Source{Kinds: catalog.BuiltInKinds(), Now: time.Now(), Guess: len(*kindFiles) == 0}
		for _, path := range *kindFiles {
			kind, err := readKind(cmd, path)
			if err != nil {
				return err
			}
			source.Kinds = append(source.Kinds, resources.Pushed(kind).Kind)
		}
		result, mistakes := tried{Files: map[string][]script.Trial{}}, []error{}
		for _, source.File = range args {
			var err error
			result.Files[source.File], err = tryRule(cmd, source)
			mistakes = append(mistakes, err)
		}
		if err := errors.Join(mistakes...); err != nil {
			return app.Mistake(err)
		}
		var passed, failed int
		for _, file := range args {
			for _, trial := range result.Files[file] {
				if trial.Failure == "" {
					passed++
				} else if failed++; !*asJSON {
					say(cmd, "%s: %s: %s", trial.At, trial.Name, trial.Failure)
				}
			}
		}
		var err error
		if result.OK = failed == 0; *asJSON {
			err = printJSON(cmd, result)
		} else {
			cmd.Printf("%d passed, %d failed\n", passed, failed)
		}
		if err == nil && !result.OK {
			return errFinding
		}
		return err
	}
	return cmd
}

func tryRule(cmd *cobra.Command, source script.Source) (_ []script.Trial, err error) {
	if source.Text, err = readScript(cmd, source.File); err != nil {
		return nil, err
	}
	compiled, err := script.Compile(source)
	if err != nil {
		return nil, err
	}
	trials := compiled.Test()
	if len(trials) == 0 {
		return nil, fmt.Errorf(`%s has no test; add one such as test("its name", {"owner": ""}, "finding")`, source.File)
	}
	return trials, nil
}

func newRuleCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check FILE | KIND NAME", Short: "Run the rules on a topology's file or on one resource, as advice",
		Long:    "Nothing is stored. A resource's features are read live: a dataset's server is asked. Exits 3 on a finding.",
		Example: "millrace rules check clicks.yaml\nmillrace rules check dataset shop.orders --features", Args: cobra.RangeArgs(1, 2), ValidArgsFunction: completeFiles,
	}
	withFeatures := cmd.Flags().Bool("features", false, "also print what the rules can know of it")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (check client.Check, err error) {
		if len(args) == 2 {
			check, err = catalog.Check(ctx, args[0], args[1], true)
		} else {
			check, err = checkTopologyFile(ctx, catalog, args[0])
		}
		if err == nil && slices.ContainsFunc(check.Verdicts, func(v client.Verdict) bool { return v.Result == client.Found }) {
			err = errFinding
		}
		return check, err
	}, func(cmd *cobra.Command, check client.Check) {
		if *withFeatures {
			names := slices.Concat(slices.Collect(maps.Keys(check.Features)), slices.Collect(maps.Keys(check.Unknown)))
			printTable(cmd, "FEATURE\tVALUE", "", slices.Sorted(slices.Values(names)), func(name string) []any { return []any{name, valueOf(check.Resource, name, true)} })
			cmd.Println()
		}
		for _, v := range check.Verdicts {
			printVerdict(cmd, v.Result, v)
		}
		for _, note := range check.Notes {
			say(cmd, "note: %s", note)
		}
		if len(check.Verdicts) == 0 {
			say(cmd, "No rule is on for the kind %s.", check.Kind)
		}
	})
}

func checkTopologyFile(ctx context.Context, catalog client.Catalog, path string) (check client.Check, _ error) {
	source, err := topology.ReadSource(path)
	if err != nil {
		return check, app.Mistake(fmt.Errorf("%w; name a file, or a kind and a resource", err))
	}
	doc, err := topology.ReadDocument(source.File, source.Content)
	if err == nil {
		// A password is not even sent.
		err = doc.Secrets().Err()
	}
	if err == nil {
		check, err = catalog.CheckFile(ctx, client.Application{Text: doc.Text(), File: path})
	}
	return check, cmp.Or(err, mistakesOf(client.Plan{Mistakes: check.Mistakes}))
}

func printVerdict(cmd *cobra.Command, label string, v client.Verdict) {
	if v.Summary != "" {
		v.Summary = ": " + v.Summary
	}
	say(cmd, "%s: %s%s", label, v.Rule, v.Summary)
	printEvidence(cmd, v.Evidence, v.Remedy)
}

func printEvidence(cmd *cobra.Command, evidence []string, remedy string) {
	for _, line := range evidence {
		say(cmd, "  - %s", line)
	}
	if remedy != "" {
		say(cmd, "  %s", remedy)
	}
}

func printAdvice(cmd *cobra.Command, advice []client.Verdict) {
	for _, v := range advice {
		if v.Result == client.Found {
			printVerdict(cmd, "advice", v)
		} else {
			printVerdict(cmd, "not checked", v)
		}
	}
}
