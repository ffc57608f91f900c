package plan

// Derived is a relation that is computed: the rows of its feeds together, through at most one operator.
type Derived struct {
	// ID is the fingerprint of its meaning, and names its operator's state.
	ID     string
	Name   string
	Feeds  []*Join
	Copies []*Relation
	// Sources is as a View's. Forgets says that the state does not hold all that its feeds were computed from.
	Sources []string
	Forgets bool

	Aggregate *Aggregate
	Rank      *Rank
	// Append says that the feeds only ever add rows, so the operator keeps nothing for taking one back.
	Append bool
	// Expiry is that of the operator's state.
	Expiry *Expiry

	// Clock makes it one row of one TIMESTAMP, and Numbers that many rows counting from 0. Neither has feeds.
	Clock   bool
	Numbers int
}

// Aggregate makes one row of each group: its key, then a field for each term.
//
// A fed row is the key's fields and then each term's arguments. With no key there is always one row.
type Aggregate struct {
	KeyWidth int
	Terms    []Term
}

// Term is one aggregate function. It passes over a row whose first argument is NULL.
type Term struct {
	Kind TermKind
	// Distinct takes each first argument once, or for a List each third.
	Distinct bool
	// A List joins its values with Separator. Brackets, if any, are two bytes that enclose each
	// value as it is given, and the result instead.
	Separator, Brackets string
}

// TermKind is what a Term computes. The numbers are part of fingerprints.
type TermKind uint8

// The kinds of term.
const (
	Count TermKind = iota
	// Present is 1 while Count would be above 0, and otherwise NULL.
	Present
	// Sum adds integers or unscaled decimals, and FloatSum doubles, rounding only the total.
	Sum
	FloatSum
	// Least takes a value and a sort key, and gives the value with the least key and then the least bytes.
	Least
	// List takes a value, a sort key and what tells values apart, and gives the values in that order.
	List
	// Estimate is about the Count of distinct arguments, in bounded state. It cannot take a row back.
	Estimate
	// Total is a Sum of counts, and so 0 where there are none.
	Total
)

// Arguments counts the term's fields in a fed row.
func (t Term) Arguments() int {
	switch t.Kind {
	case Least:
		return 2
	case List:
		return 3
	default:
		return 1
	}
}

// Rank keeps the rows of each partition whose rank is at most Limit.
//
// A fed row is the partition's fields, a sort key, and the fields to give.
type Rank struct {
	Kind           RankKind
	PartitionWidth int
	Limit          int64
	// Shown adds the rank as a last field.
	Shown bool
}

// RankKind is how rows with equal sort keys are ranked. The numbers are part of fingerprints.
type RankKind uint8

// The kinds of rank, as SQL's ROW_NUMBER, RANK and DENSE_RANK.
const (
	RowNumber RankKind = iota
	SparseRank
	DenseRank
)
