package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// MaxSteps bounds one run of a script. An operation pays, before it is done, a step for each item and for each
// 8 bytes that it reads or makes, so this bounds memory and time too.
const MaxSteps = 200_000

const (
	bytesPerStep = 8
	maxDepth     = 64
	// Arithmetic on long numbers is not linear.
	maxBits = 1024
)

// ErrTooManySteps is that of a run that has reached MaxSteps.
var ErrTooManySteps = fmt.Errorf("it takes over %d steps; an operation costs one for each item, and for each %d bytes, that it reads or makes", MaxSteps, bytesPerStep)

// weight is a value's size as if it were written out, or anything over MaxSteps.
func weight(value starlark.Value) int { return addWeight(0, value, 0) }

func addWeight(total int, value starlark.Value, depth int) int {
	if total++; depth > maxDepth {
		return MaxSteps + 1
	}
	switch v := value.(type) {
	case starlark.String:
		return total + len(v)/bytesPerStep
	case starlark.Bytes:
		return total + len(v)/bytesPerStep
	case starlark.Int:
		if _, small := v.Int64(); !small && v.BigInt().BitLen() > maxBits {
			return MaxSteps + 1
		}
	case *starlark.Dict:
		for key, item := range v.Entries() {
			if total = addWeight(addWeight(total, key, depth+1), item, depth+1); total > MaxSteps {
				break
			}
		}
	case starlark.Iterable:
		items := v.Iterate()
		defer items.Done()
		for item := starlark.Value(nil); total <= MaxSteps && items.Next(&item); {
			total = addWeight(total, item, depth+1)
		}
	}
	return total
}

func pay(thread *starlark.Thread, steps int) error {
	if thread.Steps += uint64(steps); thread.Steps >= MaxSteps {
		return ErrTooManySteps
	}
	return nil
}

func occurrences(in, of starlark.Value) int {
	text, _ := starlark.AsString(in)
	part, _ := starlark.AsString(of)
	return strings.Count(text, part)
}

// repeated is the cost of a sequence times a count, or 0 if they are not that.
func repeated(sequence, count starlark.Value) int {
	n, isCount := count.(starlark.Int)
	if !isCount || starlark.Len(sequence) < 0 || n.Sign() < 0 {
		return 0
	}
	times, err := starlark.AsInt32(n)
	if err != nil {
		return MaxSteps
	}
	if text, isText := sequence.(starlark.String); isText {
		return times * len(text) / bytesPerStep
	}
	return times * weight(sequence)
}

func binary(thread *starlark.Thread, op syntax.Token, x, y starlark.Value) (starlark.Value, error) {
	cost := weight(x)
	switch y.(type) {
	case *starlark.Dict, *starlark.Set:
		if op != syntax.IN && op != syntax.NOT_IN {
			cost += weight(y)
		}
	default:
		cost += weight(y)
	}
	switch op {
	case syntax.STAR:
		cost += repeated(x, y) + repeated(y, x)
	case syntax.PERCENT:
		cost += occurrences(x, starlark.String("%(")) * weight(y)
	}
	if err := pay(thread, cost); err != nil {
		return nil, err
	}
	switch op {
	case syntax.EQL, syntax.NEQ, syntax.LT, syntax.LE, syntax.GT, syntax.GE:
		holds, err := starlark.Compare(op, x, y)
		return starlark.Bool(holds), err
	}
	return starlark.Binary(op, x, y)
}

// operand stands for the right side of an operator such as +=, so that the interpreter hands it both sides.
type operand struct {
	starlark.Value
	thread *starlark.Thread
}

func (o operand) Binary(op syntax.Token, left starlark.Value, _ starlark.Side) (starlark.Value, error) {
	var method string
	switch {
	case op == syntax.PLUS && left.Type() == "list":
		method = "extend"
	case op == syntax.PIPE && left.Type() == "dict":
		method = "update"
	default:
		return binary(o.thread, op, left, o.Value)
	}
	inPlace, err := left.(starlark.HasAttrs).Attr(method)
	if err == nil {
		_, err = starlark.Call(o.thread, metered(inPlace.(*starlark.Builtin)), starlark.Tuple{o.Value}, nil)
	}
	return left, err
}

// These take no longer for a large receiver, and those no longer for a large argument.
var (
	blindToReceiver = []string{"append", "extend", "add", "get", "setdefault", "update", "discard", "startswith", "endswith"}
	blindToArgument = []string{"len", "type", "bool", "append"}
)

func costOf(b *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) int {
	if slices.Contains(blindToArgument, b.Name()) {
		return 0
	}
	given, receiver := weight(args), b.Receiver()
	for _, pair := range named {
		given += weight(pair)
	}
	cost := given
	if receiver != nil && !slices.Contains(blindToReceiver, b.Name()) {
		cost += weight(receiver)
	}
	switch {
	case b.Name() == "format":
		cost += occurrences(receiver, starlark.String("{")) * given
	case b.Name() == "join" && len(args) > 0:
		cost += repeated(receiver, starlark.MakeInt(given))
	case b.Name() == "replace" && len(args) > 1:
		cost += repeated(args[1], starlark.MakeInt(occurrences(receiver, args[0])))
	case b.Name() == "int", b.Name() == "strip", b.Name() == "lstrip", b.Name() == "rstrip":
		cost *= 1 + given/bytesPerStep
	case receiver != nil && strings.Contains(b.Name(), "split"):
		cost *= bytesPerStep
	}
	return cost
}

// metered returns a built-in function that is paid for.
func metered(b *starlark.Builtin) *starlark.Builtin {
	return starlark.NewBuiltin(b.Name(), func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
		if err := pay(thread, costOf(b, args, named)); err != nil {
			return nil, err
		}
		return b.CallInternal(thread, args, named)
	})
}

// withHooks adds to a script's names the hooks, and in place of the language's own functions metered ones.
func withHooks(names starlark.StringDict) starlark.StringDict {
	for name, value := range starlark.Universe {
		if _, replaced := names[name]; !replaced {
			names[name] = value
		}
	}
	for name, value := range names {
		if b, ok := value.(*starlark.Builtin); ok {
			names[name] = metered(b)
		}
	}
	for name, do := range map[string]func(*starlark.Thread, starlark.Tuple) (starlark.Value, error){
		binaryHook: func(thread *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
			op, _ := starlark.AsInt32(args[0])
			return binary(thread, syntax.Token(op), args[1], args[2])
		},
		operandHook: func(thread *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
			return operand{args[0], thread}, nil
		},
		weighHook: func(thread *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
			return args[0], pay(thread, weight(args[0]))
		},
		methodHook: func(_ *starlark.Thread, args starlark.Tuple) (starlark.Value, error) {
			if b, ok := args[0].(*starlark.Builtin); ok {
				return metered(b), nil
			}
			return args[0], nil
		},
	} {
		names[name] = starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
			return do(thread, args)
		})
	}
	return names
}

// run is what the built-in functions know of one run of a script.
type run struct {
	thread *starlark.Thread
	now    int64
	// declared is nil except at the top level.
	declared *declarations
}

func newRun(now int64, declared *declarations) *run {
	r := &run{thread: &starlark.Thread{Print: func(*starlark.Thread, string) {}}, now: now, declared: declared}
	r.thread.SetMaxExecutionSteps(MaxSteps)
	r.thread.SetLocal("", r)
	return r
}

// explain returns the place and the cause of an error of the run.
func (r *run) explain(err error) (at syntax.Position, cause error) {
	cause = err
	if failure, ok := errors.AsType[*starlark.EvalError](err); ok {
		for _, frame := range failure.CallStack {
			if frame.Pos.Line > 0 {
				at = frame.Pos
			}
		}
	}
	if r.thread.Steps >= MaxSteps {
		cause = ErrTooManySteps
	}
	return at, cause
}
