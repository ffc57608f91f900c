package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"millrace/client"
	"millrace/internal/app"
)

func newRules() *cobra.Command {
	cmd := asking(&cobra.Command{Use: "rules", Short: "List, write, tune and run the rules that keep the platform healthy", Args: cobra.NoArgs},
		func(ctx context.Context, catalog client.Catalog, _ []string) ([]client.Rule, error) {
			return catalog.Rules(ctx)
		},
		func(cmd *cobra.Command, rules []client.Rule) {
			printTable(cmd, "RULE\tKIND\tMODE\tSEVERITY\tOPEN\tDISPUTED\tTITLE", "There is no rule.", rules, func(r client.Rule) []any {
				if trouble := troubleOf(r); trouble != "" {
					r.Title += " (failing: " + trouble + ")"
				}
				return []any{r.Name, strings.Join(r.Kinds, ","), r.Mode, r.Severity, r.Record.Open, disputesOf(r.Record), r.Title}
			})
		})
	cmd.AddCommand(newRuleShow(), newRulePut(), newRuleSet(), newRuleHistory(), newRuleTest(), newRuleCheck(), newPatrol(), newClear(),
		telling(&cobra.Command{Use: "remove RULE", Short: "Withdraw a rule, or return a shipped one to its own text and settings", Args: cobra.ExactArgs(1)}, "Removed what was stored for %s.",
			func(ctx context.Context, catalog client.Catalog, args []string) error {
				return catalog.RemoveRule(ctx, args[0])
			}),
		telling(&cobra.Command{Use: "unclear DATASET", Short: "Revoke a clearance for personal data", Args: cobra.ExactArgs(1)}, "%s is no longer cleared.",
			func(ctx context.Context, catalog client.Catalog, args []string) error {
				return catalog.RevokeClearance(ctx, args[0])
			}),
		asking(&cobra.Command{Use: "clearances", Short: "List the datasets that may hold personal data", Args: cobra.NoArgs},
			func(ctx context.Context, catalog client.Catalog, _ []string) ([]client.Clearance, error) {
				return everything(ctx, catalog.Clearances)
			}, printClearances))
	return cmd
}

func troubleOf(r client.Rule) string {
	if r.Broken == "" && r.LastPatrol != nil {
		return r.LastPatrol.Error
	}
	return r.Broken
}

func disputesOf(record client.RuleRecord) string {
	if record.Raised == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d (%.0f%%)", record.Disputed, record.Raised, 100*record.DisputeRate)
}

// say prints a line that may have other people's text in it.
func say(cmd *cobra.Command, format string, args ...any) {
	cmd.Println(harmless(fmt.Sprintf(format, args...)))
}

func printRule(cmd *cobra.Command, r client.Rule) {
	say(cmd, "%s, version %d: %s", r.Name, r.Version, r.Title)
	for _, line := range [][2]string{
		{"", r.Description}, {"kind: ", strings.Join(r.Kinds, ", ")}, {"mode: ", r.Mode}, {"severity: ", r.Severity}, {"reads: ", strings.Join(r.Features, ", ")},
		{"webhook: ", r.Webhook}, {"disputed: ", strings.TrimPrefix(disputesOf(r.Record), "-")}, {"failing: ", troubleOf(r)},
	} {
		if line[1] != "" {
			say(cmd, "  %s%s", line[0], line[1])
		}
	}
	if len(r.Params) > 0 {
		cmd.Println()
		printTable(cmd, "PARAMETER\tVALUE\tDEFAULT\tMEANING", "", r.Params, func(p client.Param) []any { return []any{p.Name, p.Value, p.Default, p.Description} })
	}
}

func newRuleShow() *cobra.Command {
	cmd := &cobra.Command{Use: "show RULE", Short: "Describe a rule, or print its script", Example: "millrace rules show no-owner --script > no-owner.star", Args: cobra.ExactArgs(1)}
	number := cmd.Flags().Uint("at-version", 0, "the version to show (default: the current one)")
	asText := cmd.Flags().Bool("script", false, "print only its Starlark")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (client.Rule, error) {
		return catalog.Rule(ctx, args[0], int(*number))
	}, func(cmd *cobra.Command, r client.Rule) {
		if *asText {
			cmd.Print(harmless(strings.ReplaceAll(r.Text, "\r\n", "\n")))
		} else {
			printRule(cmd, r)
		}
	})
}

// changingRule makes cmd a command that stores a version of a rule, with the flags that all such have.
func changingRule(cmd *cobra.Command, prepare func(args []string, change *client.RuleChange) (name string, _ error)) *cobra.Command {
	var change client.RuleChange
	flags := cmd.Flags()
	flags.StringVar(&change.Mode, "mode", "", "off, advice, or gate to have apply refuse what it finds")
	flags.StringVar(&change.Note, "note", "", "a reason, kept with the version")
	webhook := flags.String("webhook", "", "URL, or ${NAME}, to which each of its findings is reported; empty for none")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (client.Rule, error) {
		name, err := prepare(args, &change)
		if err != nil {
			return client.Rule{}, app.Mistake(err)
		}
		if flags.Changed("webhook") {
			change.Webhook = webhook
		}
		return catalog.ChangeRule(ctx, name, change)
	}, printRule)
}

func newRulePut() *cobra.Command {
	cmd := &cobra.Command{
		Use: "put FILE", Short: "Store a rule, if its tests pass", Long: "The rule is named as the file is, without .star. It keeps its mode and parameters, and a new one is advice.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeRules,
	}
	return changingRule(cmd, func(args []string, change *client.RuleChange) (_ string, err error) {
		if change.Text, err = readScript(cmd, args[0]); err == nil && change.Text == "" {
			err = fmt.Errorf("%s is empty", args[0])
		}
		change.File = args[0]
		return strings.TrimSuffix(filepath.Base(args[0]), filepath.Ext(args[0])), err
	})
}

func newRuleSet() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set RULE [PARAMETER=VALUE...]", Short: "Tune a rule, turn it off, or make it a gate", Long: "PARAMETER= with no value returns one to its default.",
		Example: "millrace rules set repeated-failures least=5\nmillrace rules set personal-data --mode gate", Args: cobra.MinimumNArgs(1),
	}
	restore := cmd.Flags().Uint("to-version", 0, "go back to that version's text and settings")
	return changingRule(cmd, func(args []string, change *client.RuleChange) (string, error) {
		change.Restore, change.Params = int(*restore), map[string]any{}
		for _, setting := range args[1:] {
			name, value, found := strings.Cut(setting, "=")
			if !found {
				return "", fmt.Errorf("%q sets nothing; write PARAMETER=VALUE, or a flag such as --mode off", setting)
			}
			if change.Params[name] = value; value == "" {
				change.Params[name] = nil
			}
		}
		if len(args) == 1 && change.Mode == "" && *restore == 0 && !cmd.Flags().Changed("webhook") {
			return "", errors.New("say what to change: PARAMETER=VALUE, --mode, --webhook or --to-version")
		}
		return args[0], nil
	})
}

func newRuleHistory() *cobra.Command {
	return asking(&cobra.Command{Use: "history RULE", Short: "List a rule's versions", Args: cobra.ExactArgs(1)},
		func(ctx context.Context, catalog client.Catalog, args []string) ([]client.Rule, error) {
			return everything(ctx, func(ctx context.Context, paging client.Paging) (client.Page[client.Rule], error) {
				return catalog.RuleVersions(ctx, args[0], paging)
			})
		}, func(cmd *cobra.Command, versions []client.Rule) {
			printTable(cmd, "VERSION\tAT\tBY\tSETTINGS\tNOTE", "It is as it was shipped.", versions, func(r client.Rule) []any {
				settings := r.Mode
				for _, p := range r.Params {
					if fmt.Sprint(p.Value) != fmt.Sprint(p.Default) {
						settings += fmt.Sprintf(" %s=%v", p.Name, p.Value)
					}
				}
				if r.Removed {
					settings = "(removed)"
				}
				return []any{r.Version, r.At, r.Author, settings, r.Note}
			})
		})
}

func newPatrol() *cobra.Command {
	cmd := &cobra.Command{Use: "patrol", Short: "Run all rules over all resources now", Long: "It opens and resolves findings, and scores the teams, as the scheduled patrols do.", Args: cobra.NoArgs}
	last := cmd.Flags().Bool("last", false, "describe the last patrol instead")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, _ []string) (client.Patrol, error) {
		if *last {
			return catalog.LastPatrol(ctx)
		}
		return catalog.Patrol(ctx)
	}, func(cmd *cobra.Command, p client.Patrol) {
		printTable(cmd, "RULE\tPASSED\tFOUND\tUNKNOWN\tFAILED\tWHY", "No rule has run.", slices.Sorted(maps.Keys(p.Rules)), func(name string) []any {
			t := p.Rules[name]
			return []any{name, t.Passed, t.Found, t.Unknown, t.Failed, cmp.Or(t.Error, strings.Join(slices.Sorted(maps.Keys(t.Reasons)), "; "))}
		})
		judged := 0
		for _, count := range p.Resources {
			judged += count
		}
		if !p.At.IsZero() {
			cmd.Printf("\n%d resources in %.1f s, at %s. Findings: %d opened, %d changed, %d resolved.\n", judged, p.Seconds, moment(p.At), p.Opened, p.Changed, p.Resolved)
		}
	})
}

func newClear() *cobra.Command {
	cmd := &cobra.Command{
		Use: "clear DATASET --reason TEXT", Short: "Let a dataset hold personal data", Long: "It takes an admin. The dataset need not exist yet, and a name that ends in * stands for all that start so.",
		Example: `millrace rules clear 'lake.restricted.*' --reason "only the fraud team can read it"`, Args: cobra.ExactArgs(1),
	}
	reason := cmd.Flags().String("reason", "", "why that is safe")
	return asking(cmd, func(ctx context.Context, catalog client.Catalog, args []string) (client.Clearance, error) {
		return catalog.Clear(ctx, client.Clearance{Dataset: args[0], Reason: *reason})
	}, func(cmd *cobra.Command, c client.Clearance) { printClearances(cmd, []client.Clearance{c}) })
}

func printClearances(cmd *cobra.Command, all []client.Clearance) {
	printTable(cmd, "DATASET\tAT\tBY\tREASON", "No dataset is cleared for personal data.", all, func(c client.Clearance) []any { return []any{c.Dataset, c.At, c.By, c.Reason} })
}
