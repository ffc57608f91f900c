//go:build servers

package deploy

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The two reference pages are generated from the program and tested against it, so they stand in for it here.

// checkInvocation fails unless args start with a command that has each of their flags, and each MILLRACE_ variable.
func checkInvocation(t *testing.T, where string, args, variables []string) {
	t.Helper()
	words := args
	if at := slices.IndexFunc(args, regexp.MustCompile(`^[-/]`).MatchString); at >= 0 {
		words = args[:at]
	}
	name := strings.Join(words, " ")
	_, section, found := strings.Cut(read(t, "../docs/commands.md"), "\n## millrace "+name+"\n")
	if !found {
		t.Errorf("%s runs `millrace %s`, which is no command", where, name)
		return
	}
	section, _, _ = strings.Cut(section, "\n## ")
	for _, arg := range args {
		if flag, _, _ := strings.Cut(arg, "="); strings.HasPrefix(flag, "--") && !regexp.MustCompile("\n\\| `"+flag+"[ `]").MatchString(section) {
			t.Errorf("%s: `millrace %s` has no %s", where, name, flag)
		}
	}
	for _, variable := range variables {
		if strings.HasPrefix(variable, "MILLRACE_") && !strings.Contains(section, "| `"+variable+"` |") {
			t.Errorf("%s: `millrace %s` does not read %s", where, name, variable)
		}
	}
}

func variablesIn(text string) []string {
	return regexp.MustCompile(`MILLRACE_[A-Z_]+`).FindAllString(text, -1)
}

func TestTheImageSetsVariablesThatEveryRoleReads(t *testing.T) {
	variables := variablesIn(read(t, "../Dockerfile"))
	if len(variables) == 0 {
		t.Fatal("the Dockerfile sets no variable")
	}
	for _, role := range []string{"catalog serve", "worker capture", "worker pipeline", "worker index", "worker gateway"} {
		checkInvocation(t, "Dockerfile", strings.Fields(role), variables)
	}
}

func TestTheChartAsksForMetricsThatExist(t *testing.T) {
	page := read(t, "../docs/metrics.md")
	names := regexp.MustCompile(`\bmillrace_[a-z_]+`).FindAllString(template(t, everything), -1)
	if !slices.Contains(names, "millrace_lag_seconds") {
		t.Fatalf("the chart asks only for %s", names)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		family := regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")
		if !strings.Contains(page, "| `"+name+"` |") && !strings.Contains(page, "| `"+family+"` | histogram") {
			t.Errorf("there is no metric %s", name)
		}
	}
}
