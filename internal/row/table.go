package row

// Table is the schema of a source's table.
type Table struct {
	Database string
	Name     string
	// Columns are all of the table's columns, in declared order.
	Columns []TableColumn
	// Key lists the columns that identify a row: the primary key, or else a unique index
	// without nullable columns. It is empty where rows may repeat.
	Key []int
	// Unenforced says that the source only declares Key, so that it must be checked.
	Unenforced bool
	// Uniques lists the columns of every unique index, Key included.
	Uniques [][]int
	// Cascades lists the foreign keys through which a change to another row can delete or alter
	// this table's rows without the source logging it. A read must request all their columns.
	Cascades []Cascade
	// Stream says that rows are only ever added, as events are. Such a table is not copied first.
	Stream bool
	// Time names the DATETIME or TIMESTAMP column that holds a stream's event time, if it has one.
	Time string
	// Remote says that the table cannot be read through, only looked up by Key.
	Remote bool
	// Identity, if set, stands for the table in a state in place of its names, so that those may change.
	Identity string
	// Folder is where another engine keeps the files of an Iceberg table. It names the table in lineage.
	Folder string
}

// Cascade is a foreign key with a CASCADE or SET NULL action, seen from the child.
type Cascade struct {
	// Columns index Table.Columns, in the foreign key's order.
	Columns    []int
	Constraint string
	// Referenced names columns of the table Parent, in ParentDatabase.
	ParentDatabase, Parent string
	Referenced             []string
	OnDelete, OnUpdate     Rule
}

// Rule is what a foreign key does to a child when its parent changes.
type Rule uint8

// The rules. Any that only forbids is NoAction.
const (
	NoAction Rule = iota
	Follow
	SetNull
)

// TableColumn is a column as a table declares it.
type TableColumn struct {
	Name string
	Type Type
	// Invisible columns are left out of `*`.
	Invisible bool
	// Unreadable says why no view may use the column, and what to do about it. Usually empty.
	Unreadable string
}
