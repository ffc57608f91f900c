package resources

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"millrace/client"
)

var types = []string{client.BoolFeature, client.IntFeature, client.FloatFeature, client.TextFeature, client.TimeFeature, client.ListFeature, client.RecordsFeature}

var spellings = map[string]string{
	client.BoolFeature: "true or false", client.IntFeature: "a whole number", client.FloatFeature: "a number, such as 1234.5", client.TextFeature: "text",
	client.TimeFeature: "a time with the year first, such as 2025-03-31 or 2025-03-31T08:00:00Z", client.ListFeature: "a list of texts", client.RecordsFeature: "a list of objects",
}

// Convert gives a value from JSON a type. Text, as from a CSV file or a flag, is read as that type.
func Convert(value any, to string) (any, error) {
	if converted, ok := convert(value, to); ok {
		return converted, nil
	}
	shown, _ := json.Marshal(value)
	return nil, fmt.Errorf("%.80s is not %s", shown, spellings[to])
}

func convert(value any, to string) (any, bool) {
	switch v := value.(type) {
	case string:
		return fromText(v, to)
	case bool:
		return v, to == client.BoolFeature
	case int64:
		return fromText(strconv.FormatInt(v, 10), to)
	case float64:
		if to == client.IntFeature {
			// A larger one may have been rounded on its way here.
			return int64(v), v == math.Trunc(v) && math.Abs(v) < 1<<53
		}
		return v, to == client.FloatFeature
	case []any:
		if to == client.RecordsFeature {
			return allOf[map[string]any](v)
		}
		texts, ok := allOf[string](v)
		return texts, ok && to == client.ListFeature
	}
	return nil, false
}

func allOf[T any](items []any) ([]T, bool) {
	all := make([]T, len(items))
	for i, item := range items {
		var ok bool
		if all[i], ok = item.(T); !ok {
			return nil, false
		}
	}
	return all, true
}

var (
	truths = map[string]bool{"true": true, "yes": true, "y": true, "1": true, "false": false, "no": false, "n": false, "0": false}
	// None of these can be read with the day and the month changing places.
	timeLayouts = []string{
		time.RFC3339Nano, "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07",
		"2006-01-02T15:04:05", "2006-1-2 15:04:05", "2006-1-2 15:04", "2006-1-2", "2006/1/2 15:04:05", "2006/1/2", "20060102",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2, 2006", "January 2, 2006",
	}
)

func fromText(text, to string) (any, bool) {
	if to == client.TextFeature {
		return text, true
	}
	switch text = strings.TrimSpace(text); to {
	case client.BoolFeature:
		truth, ok := truths[strings.ToLower(text)]
		return truth, ok
	case client.IntFeature:
		n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64)
		return n, err == nil
	case client.FloatFeature:
		n, err := strconv.ParseFloat(text, 64)
		return n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
	case client.TimeFeature:
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, text); err == nil {
				return t.UTC(), true
			}
		}
		return nil, false
	}
	var items []any
	if strings.HasPrefix(text, "[") {
		if json.Unmarshal([]byte(text), &items) != nil {
			return nil, false
		}
		return convert(items, to)
	}
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return convert(items, to)
}

// Zero is the value of a feature of a type that has nothing to say.
func Zero(of string) any {
	return map[string]any{
		client.BoolFeature: false, client.IntFeature: int64(0), client.FloatFeature: 0.0, client.TextFeature: "",
		client.ListFeature: []string{}, client.RecordsFeature: []map[string]any{},
	}[of]
}
