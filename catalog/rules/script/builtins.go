package script

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.starlark.net/starlark"

	"millrace/catalog/resources"
	"millrace/client"
)

// Limits on what a verdict says. What is over them is cut off.
const (
	maxLine     = 1000
	maxEvidence = 20
)

const day = 24 * 60 * 60

// call is one of a built-in function.
type call struct {
	*run
	name  string
	args  starlark.Tuple
	named []starlark.Tuple
}

func (c call) unpack(pairs ...any) error {
	return starlark.UnpackArgs(c.name, c.args, c.named, pairs...)
}

// number reads the only argument.
func (c call) number() (float64, error) {
	var given starlark.Value
	if err := c.unpack("x", &given); err != nil {
		return 0, err
	}
	n, ok := starlark.AsFloat(given)
	if !ok || !(math.Abs(n) < 1<<62) {
		return 0, fmt.Errorf("%s takes a number, and was given %.40s", c.name, given.String())
	}
	return n, nil
}

func ofNumber(do func(call, float64) starlark.Value) func(call) (starlark.Value, error) {
	return func(c call) (starlark.Value, error) {
		n, err := c.number()
		return do(c, n), err
	}
}

// predeclared is all that a script can name, besides what it defines.
var predeclared = func() starlark.StringDict {
	names := starlark.StringDict{}
	for name, do := range map[string]func(call) (starlark.Value, error){
		"rule": declareRule, "param": declareParam, "test": declareTest, "finding": finding, "unknown": unknown, "known": known,
		"days_since": ofNumber(func(c call, t float64) starlark.Value { return starlark.Float((float64(c.now) - t) / day) }),
		"days_ago":   ofNumber(func(c call, days float64) starlark.Value { return starlark.MakeInt64(c.now - int64(days*day)) }),
		"date": ofNumber(func(_ call, t float64) starlark.Value {
			return starlark.String(time.Unix(int64(t), 0).UTC().Format(time.DateOnly))
		}),
		"size": ofNumber(func(_ call, n float64) starlark.Value { return starlark.String(humanize.IBytes(uint64(max(n, 0)))) }),
	} {
		names[name] = starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
			return do(call{thread.Local("").(*run), name, args, named})
		})
	}
	return withHooks(names)
}()

func clip(text string) string {
	if len(text) > maxLine {
		text = text[:maxLine] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

func finding(c call) (starlark.Value, error) {
	v, evidence := &verdict{result: client.Found}, starlark.NewList(nil)
	if err := c.unpack("summary", &v.summary, "evidence?", &evidence, "remedy?", &v.remedy); err != nil {
		return nil, err
	}
	v.summary, v.remedy = clip(v.summary), clip(v.remedy)
	for i := range min(evidence.Len(), maxEvidence) {
		v.evidence = append(v.evidence, clip(textOf(evidence.Index(i))))
	}
	if more := evidence.Len() - maxEvidence; more > 0 {
		v.evidence = append(v.evidence, fmt.Sprintf("and %d more", more))
	}
	return v, nil
}

func unknown(c call) (starlark.Value, error) {
	v := &verdict{result: client.Unknown}
	err := c.unpack("reason", &v.summary)
	v.summary = clip(v.summary)
	return v, err
}

// known reports whether a feature can be read without ending the check.
func known(c call) (starlark.Value, error) {
	var s *subject
	var feature string
	if err := c.unpack("resource", &s, "feature", &feature); err != nil {
		return nil, err
	}
	if resources.FeatureOf(*s.kind, feature) == nil {
		return starlark.False, nil
	}
	_, err := s.Attr(feature)
	if v, ok := errors.AsType[*verdict](err); ok && v.result == client.Unknown {
		return starlark.False, nil
	}
	return starlark.True, err
}
