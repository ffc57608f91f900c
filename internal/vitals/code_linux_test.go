package vitals

import "testing"

func TestSheddingCodeShrinksTheResidentSet(t *testing.T) {
	_, before := Resident()
	ShedCode()
	if _, after := Resident(); after >= before {
		t.Errorf("it went from %d to %d bytes of files", before, after)
	}
}
