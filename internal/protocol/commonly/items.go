package commonly

import (
	"bytes"
	"encoding/json"
)

// maxItems bounds each list in a reply. Two bytes of JSON can decode into a
// struct of hundreds, so the limit on a reply's size does not bound its memory.
const maxItems = 50_000

// tooManyItems reports whether an array or object in body passes maxItems.
func tooManyItems(body []byte) bool {
	if bytes.Count(body, []byte(",")) < maxItems || !json.Valid(body) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	counts := []int{0} // one for each open array or object
	for {
		token, err := decoder.Token()
		if err != nil {
			return false
		}
		if token == json.Delim(']') || token == json.Delim('}') {
			counts = counts[:len(counts)-1]
			continue
		}
		counts[len(counts)-1]++
		if counts[len(counts)-1] > maxItems {
			return true
		}
		if _, opens := token.(json.Delim); opens {
			counts = append(counts, 0)
		}
	}
}
