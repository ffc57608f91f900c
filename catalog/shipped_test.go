package catalog_test

import (
	"testing"
	"time"

	"millrace/catalog"
	"millrace/catalog/rules"
	"millrace/catalog/rules/script"
	"millrace/client"
)

func TestShippedRulesPassTheirOwnTests(t *testing.T) {
	kinds := catalog.BuiltInKinds()
	for name, text := range rules.Shipped() {
		compiled, err := script.Compile(script.Source{File: name + ".star", Text: text, Kinds: kinds, Now: time.Now()})
		if err != nil {
			t.Error(err)
			continue
		}
		wanted := map[string]bool{}
		for _, trial := range compiled.Test() {
			if wanted[trial.Want] = true; trial.Failure != "" {
				t.Errorf("%s: %s: %s", trial.At, trial.Name, trial.Failure)
			}
		}
		if !wanted[client.Found] || !wanted[client.Passed] || compiled.Rule.Remedy == "" {
			t.Errorf("%s needs a remedy, a test of a fault and one of a look-alike", name)
		}
	}
}
