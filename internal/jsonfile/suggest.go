package jsonfile

import "strings"

// Nearest returns the known key that word is most likely a misspelling of,
// or "". Case, hyphens and underscores make no difference.
func Nearest(word string, known []string) string {
	word = fold(word)
	best, least := "", min(len(word)/4, 3)+1
	for _, key := range known {
		if folded := fold(key); len(word) < len(folded)+least {
			if d := distance(word, folded); d < least {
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
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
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
