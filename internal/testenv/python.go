package testenv

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"sync"
	"testing"

	"millrace/internal/servers"
)

// RunPython runs the interpreter that has one of tools/install.py's packages. It gives it input as
// JSON, and decodes what it prints into output, unless that is nil.
func RunPython(t testing.TB, installed string, input, output any, args ...string) {
	t.Helper()
	python, err := servers.Program{Name: "python", Package: installed}.Cached()
	must(t, err)
	encoded, err := json.Marshal(input)
	must(t, err)
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), python, append([]string{"-I"}, args...)...)
	command.Stdin, command.Stderr = bytes.NewReader(encoded), &stderr
	printed, err := command.Output()
	if err == nil && output != nil {
		err = json.Unmarshal(printed, output)
	}
	if err != nil {
		t.Fatalf("%s: %v\n%.2000s\n%s", installed, err, printed, stderr.Bytes()[max(0, stderr.Len()-8000):])
	}
}

// resident is a script that answers each line of JSON with another. It stays until the tests end,
// since its imports take longer than most of its answers.
type resident struct {
	installed, script string

	mu        sync.Mutex
	questions *json.Encoder
	answers   *json.Decoder
}

func (r *resident) start(t testing.TB) {
	t.Helper()
	python, err := servers.Program{Name: "python", Package: r.installed}.Cached()
	must(t, err)
	command := exec.Command(python, "-I", "-c", r.script)
	command.Stderr = os.Stderr
	in, err := command.StdinPipe()
	must(t, err)
	out, err := command.StdoutPipe()
	must(t, err)
	_, err = servers.StartProcess(command)
	must(t, err)
	r.questions, r.answers = json.NewEncoder(in), json.NewDecoder(out)
}

func (r *resident) ask(t testing.TB, input, output any) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.questions == nil {
		r.start(t)
	}
	answer := struct {
		Output any
		Error  string
	}{Output: output}
	must(t, r.questions.Encode(input))
	if must(t, r.answers.Decode(&answer)); answer.Error != "" {
		t.Fatalf("%s: %s", r.installed, answer.Error)
	}
}
