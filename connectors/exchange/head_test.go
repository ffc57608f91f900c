package exchange

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"millrace/connectors"
)

func TestStoredFormsOpen(t *testing.T) {
	text, err := os.ReadFile("testdata/records-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Fields(string(text))
	h, err := parseHead(&connectors.Entry{Head: []byte(lines[0])})
	if again, _ := json.Marshal(h); err != nil || string(again) != lines[0] {
		t.Errorf("the head is %s: %v", again, err)
	}
	if at, err := parsePosition(connectors.Position(lines[1])); err != nil || string(at.text()) != lines[1] {
		t.Errorf("the position is %+v: %v", at, err)
	}
	if _, err := parseHead(&connectors.Entry{Head: []byte(`{"exchange":2}`)}); err == nil {
		t.Error("a later format was read")
	}
}
