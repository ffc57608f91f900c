package topology

// Written returns the text at a path with its references in place. Of a list it gives each item's.
func (doc *Document) Written(path ...string) (texts []string) {
	doc.root.child(path...).walk(nil, func(_ []string, leaf *tree) { texts = append(texts, leaf.text) })
	return texts
}
