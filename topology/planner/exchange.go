package planner

import (
	"slices"

	"millrace/internal/expr"
	"millrace/internal/plan"
	"millrace/internal/row"
)

// sent returns the view that a shard gives to an exchange.
func (e *excerpt) sent(x *exchange) *plan.View {
	if x.view != nil {
		return e.view(x.view)
	}
	rows := e.copyJoin(x.join.Join)
	if x.partial {
		share := shareOf(x.into.derived, rows)
		rows = e.rowsOf(share, x.width())
	}
	view := plan.View{ID: e.describe(x).ID, Columns: slices.Repeat([]row.Column{{Type: anyField}}, x.width())}
	x.join.noteLasting(&view, map[*store]bool{})
	return e.addView(view, rows)
}

func (x *exchange) width() int {
	if !x.partial || x.into.derived.Rank != nil {
		return len(x.join.Select)
	}
	share := shareOf(x.into.derived, x.join.Join).Aggregate
	return share.KeyWidth + len(share.Terms)
}

// receive returns, for the main task, the rows that all shards send.
func (e *excerpt) receive(x *exchange) *plan.Join {
	described, width := e.describe(x), x.width()
	for shard := len(e.received[x]); shard < e.shards; shard++ {
		t := &plan.Table{ID: plan.Fingerprint(described.ID, shard), Source: described.Source(shard), Declared: true}
		t.Schema = row.Table{Database: "exchange", Name: t.Source[len(exchangePrefix):], Columns: slices.Repeat([]row.TableColumn{{Type: anyField}}, width)}
		for field := range width {
			t.Columns, t.Fields = append(t.Columns, field), append(t.Fields, plan.Fingerprint(field))
		}
		r := &plan.Relation{ID: plan.Fingerprint(t.ID, "rows"), Width: width, Stored: true}
		t.Copies, e.origins[r] = []*plan.Relation{r}, origin{[]string{t.Source}, []string{described.ID}}
		e.received[x], e.part.Plan.Tables = append(e.received[x], t), append(e.part.Plan.Tables, t)
	}
	union := &plan.Derived{ID: described.ID, Name: x.join.Name}
	for _, t := range e.received[x] {
		union.Feeds = append(union.Feeds, passing(x.join.Name, t.Copies[0]))
	}
	return e.rowsOf(union, width)
}

// arguments lists those of each term.
func arguments(a *plan.Aggregate, fed []*expr.Expr) (lists [][]*expr.Expr) {
	fed = fed[a.KeyWidth:]
	for _, term := range a.Terms {
		lists, fed = append(lists, fed[:term.Arguments()]), fed[term.Arguments():]
	}
	return lists
}

// shareOf returns the operator that a shard runs on its rows of a feed. A ranking keeps its fed rows whole. A grouping
// is also by the arguments of its DISTINCT terms, and gives a field for each other term, or two for a Least.
func shareOf(whole *plan.Derived, feed *plan.Join) *plan.Derived {
	fed := feed.Select
	feed = new(*feed)
	share := &plan.Derived{ID: plan.Fingerprint(whole.ID, "share"), Name: whole.Name, Feeds: []*plan.Join{feed}, Append: whole.Append, Forgets: whole.Forgets}
	if whole.Rank != nil {
		share.Rank = new(*whole.Rank)
		share.Rank.Shown, feed.Select = false, slices.Concat(fed[:whole.Rank.PartitionWidth+1], fed)
		return share
	}
	keys, values := slices.Clone(fed[:whole.Aggregate.KeyWidth]), []*expr.Expr{}
	share.Aggregate = &plan.Aggregate{}
	add := func(term plan.Term, args ...*expr.Expr) {
		share.Aggregate.Terms, values = append(share.Aggregate.Terms, term), append(values, args...)
	}
	for i, args := range arguments(whole.Aggregate, fed) {
		switch term := whole.Aggregate.Terms[i]; {
		case term.Kind == plan.Least:
			add(term, args...)
			add(term, call("if", expr.Presence(args[0]), args[1], expr.Null()), args[1])
		case term.Distinct:
			keys = append(keys, args[0])
		default:
			add(term, args...)
		}
	}
	share.Aggregate.KeyWidth, feed.Select = len(keys), append(keys, values...)
	return share
}

// mergeShares turns an operator whose one feed is what shareOf gives into one that has the whole result.
func mergeShares(d *plan.Derived) {
	if d.Append, d.Forgets = false, false; d.Rank != nil {
		return
	}
	feed, whole := d.Feeds[0], d.Aggregate
	distinct := 0
	for _, term := range whole.Terms {
		if term.Distinct && term.Kind != plan.Least {
			distinct++
		}
	}
	keys, values := feed.Select[whole.KeyWidth:], feed.Select[whole.KeyWidth+distinct:]
	feed.Select = slices.Clone(feed.Select[:whole.KeyWidth])
	d.Aggregate = &plan.Aggregate{KeyWidth: whole.KeyWidth, Terms: slices.Clone(whole.Terms)}
	for i, term := range whole.Terms {
		from := &values
		switch {
		case term.Kind == plan.Least:
		case term.Distinct:
			from = &keys
		case term.Kind == plan.Count:
			d.Aggregate.Terms[i].Kind = plan.Total
		}
		feed.Select, *from = append(feed.Select, (*from)[:term.Arguments()]...), (*from)[term.Arguments():]
	}
}

// steadyGroups makes terms of what a grouping carries along with its keys. Shards that are at different
// positions may disagree on those values, which must not make two groups of one.
func steadyGroups(d *plan.Derived, keys int) {
	whole, feed := d.Aggregate, d.Feeds[0]
	if keys == 0 || keys == whole.KeyWidth {
		return
	}
	fed, steady := slices.Clone(feed.Select[:keys]), &plan.Aggregate{KeyWidth: keys}
	for _, dependent := range feed.Select[keys:whole.KeyWidth] {
		steady.Terms, fed = append(steady.Terms, plan.Term{Kind: plan.Least}), append(fed, dependent, expr.Int(0))
	}
	steady.Terms, feed.Select = append(steady.Terms, whole.Terms...), append(fed, feed.Select[whole.KeyWidth:]...)
	d.Aggregate = steady
}

// steadied is an output's view with one row of those that have a key.
func (e *excerpt) steadied(o Output) *plan.View {
	view := *o.View.View
	feed := e.join(view.Join)
	var key []*expr.Expr
	for _, column := range o.Key {
		key = append(key, feed.Select[column])
	}
	feed.Select = slices.Concat(key, []*expr.Expr{expr.Int(0)}, feed.Select)
	view.ID = plan.Fingerprint(view.ID, "steady", o.Key)
	first := &plan.Derived{ID: view.ID, Name: view.Name, Feeds: []*plan.Join{feed}, Rank: &plan.Rank{PartitionWidth: len(key), Limit: 1}}
	view.ID = plan.Fingerprint(view.ID, "view")
	return e.addView(view, e.rowsOf(first, len(view.Columns)))
}
