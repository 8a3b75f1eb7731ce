package api

import "github.com/usher/usher/internal/protocol/commonly"

func reportTurn(r *request, body commonly.Turn) (any, error) {
	return success{true}, r.hub.ReportTurn(r.Context(), r.caller, r.PathValue("id"), body)
}

func watchTurn(r *request) (any, error) {
	wait, err := r.wait()
	if err != nil {
		return nil, err
	}
	return r.hub.WatchTurn(r.Context(), r.caller, r.PathValue("id"), wait)
}

func reportUndo(r *request, body commonly.UndoResult) (any, error) {
	return success{true}, r.hub.ReportUndo(r.Context(), r.caller, r.PathValue("id"), body)
}

func reportSeat(r *request, body commonly.SeatState) (any, error) {
	return success{true}, r.hub.ReportSeat(r.Context(), r.caller, body)
}
