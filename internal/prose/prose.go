// Package prose spells things out for messages.
package prose

import (
	"fmt"
	"strings"
)

// Some joins the first few items, and counts the rest.
func Some(items []string, most int, separator string) string {
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:most], separator), separator, len(items)-most)
}
