package jsonfile

import "strings"

// Nearest returns the known key that word is most likely a misspelling of,
// or "". Case, hyphens and underscores make no difference.
func Nearest(word string, known []string) string {
	word = fold(word)
	best, least := "", min(len(word)/4, 3)+1
	for _, key := range known {
		if gap := len(key) - strings.Count(key, "_") - strings.Count(key, "-") - len(word); max(gap, -gap) < least {
			if d := distance(word, fold(key)); d < least {
				best, least = key, d
			}
		}
	}
	return best
}

func fold(s string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(s, "_", ""), "-", ""))
}

// distance counts the edits from a to b. Swapping two neighbours is one edit.
func distance(a, b string) int {
	width := len(b) + 1
	cells := make([]int, 3*width)
	older, old, row := cells[:width], cells[width:2*width], cells[2*width:]
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(old[j], old[j+1], row[j]) + 1
			if a[i] == b[j] {
				row[j+1] = old[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
