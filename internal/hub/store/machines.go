package store

import "github.com/usher/usher/internal/protocol/commonly"

// A Machine is a registered daemon.
type Machine struct {
	ID, UUID, Name    string
	OwnerID           string
	LoginID           string // the token with which it was registered
	Host              *commonly.Host
	Inventory         []commonly.Harness
	Created, LastSeen Time
}

func (m *Machine) fields() []any {
	return []any{&m.ID, &m.UUID, &m.Name, &m.OwnerID, &m.LoginID, asJSON{&m.Host}, asJSON{&m.Inventory}, &m.Created, &m.LastSeen}
}

// AddMachine stores a machine.
func (tx *Tx) AddMachine(m Machine) {
	tx.exec(`INSERT INTO machines VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		m.ID, m.UUID, m.Name, m.OwnerID, m.LoginID, asJSON{m.Host}, asJSON{m.Inventory}, m.Created, m.LastSeen)
	tx.Notify(AnySeat)
}

// UpdateMachine stores what a heartbeat may change.
func (tx *Tx) UpdateMachine(m Machine) {
	tx.exec(`UPDATE machines SET host = $2, inventory = $3, last_seen_at = $4 WHERE id = $1`, m.ID, asJSON{m.Host}, asJSON{m.Inventory}, m.LastSeen)
	tx.Notify(AnySeat)
}

// DeleteMachine removes a machine and its reports.
func (tx *Tx) DeleteMachine(id string) {
	tx.exec(`DELETE FROM machines WHERE id = $1`, id)
	tx.Notify(AnySeat)
}

// Machine returns the machine with that id or UUID, or nil.
func (tx *Tx) Machine(id string) *Machine {
	return one(tx, (*Machine).fields, `SELECT * FROM machines WHERE id = $1 OR uuid = $1`, id)
}

// Machines returns those that a person owns, oldest first.
func (tx *Tx) Machines(ownerID string) []Machine {
	return all(tx, (*Machine).fields, `SELECT * FROM machines WHERE owner_id = $1 ORDER BY created_at, id`, ownerID)
}

// ClearReports forgets what a machine said of its seats.
func (tx *Tx) ClearReports(machineID string) {
	tx.exec(`DELETE FROM seat_reports WHERE machine_id = $1`, machineID)
}

// PutReport stores what a machine says of one seat.
func (tx *Tx) PutReport(machineID string, s commonly.SeatState) {
	tx.exec(`INSERT INTO seat_reports VALUES ($1, $2, $3, $4) ON CONFLICT (machine_id, name, instance) DO UPDATE SET report = $4`,
		machineID, s.AgentName, s.InstanceID, asJSON{s})
}

// CountReports counts the seats that a machine has reported.
func (tx *Tx) CountReports(machineID string) int {
	return value[int](tx, `SELECT count(*) FROM seat_reports WHERE machine_id = $1`, machineID)
}

func reportFields(s *commonly.SeatState) []any { return []any{asJSON{s}} }

// Reports returns the first of a machine's reports, by name.
func (tx *Tx) Reports(machineID string, limit int) []commonly.SeatState {
	return all(tx, reportFields, `SELECT report FROM seat_reports WHERE machine_id = $1 ORDER BY name, instance LIMIT $2`, machineID, limit)
}

// Report returns what a machine last said of a seat, or nil.
func (tx *Tx) Report(machineID string, id commonly.Identity) *commonly.SeatState {
	return one(tx, reportFields, `SELECT report FROM seat_reports WHERE machine_id = $1 AND name = $2 AND instance = $3`, machineID, id.AgentName, id.InstanceID)
}
