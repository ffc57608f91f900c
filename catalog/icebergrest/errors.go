package icebergrest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"millrace/internal/web"
)

// failure is Iceberg's error model. Java's clients choose an exception by its Type.
type failure struct {
	Code    int    `json:"code"`
	Type    string `json:"type"`
	Message string `json:"message"`
}

func (f *failure) Error() string { return f.Message }

var errNoRoute = &failure{http.StatusNotFound, "NotFoundException", "millrace's Iceberg endpoint has no such route; a reader's URI must end in /iceberg"}

var typesByStatus = map[int]string{
	http.StatusBadRequest:         "BadRequestException",
	http.StatusUnauthorized:       "NotAuthorizedException",
	http.StatusForbidden:          "ForbiddenException",
	http.StatusNotFound:           "NoSuchWarehouseException",
	http.StatusConflict:           "CommitFailedException",
	http.StatusServiceUnavailable: "ServiceUnavailableException",
}

func newFailure(status int, message string) *failure {
	return &failure{status, cmp.Or(typesByStatus[status], "ServiceFailureException"), message}
}

func notFound(errorType, format string, args ...any) *failure {
	return &failure{http.StatusNotFound, errorType, fmt.Sprintf(format, args...)}
}

func refuseWrite(*call) error {
	return newFailure(http.StatusForbidden, "millrace's Iceberg endpoint is read-only, but for commits to tables that allow them; change the topology that writes the table, or write through the connection's own catalog")
}

// refusal turns an error of Backend.Open into one for a caller who may be anybody.
func refusal(err error) error {
	if problem, ok := errors.AsType[*web.Problem](err); ok {
		return newFailure(problem.Status, problem.Detail)
	}
	slog.Error("The Iceberg endpoint could not open a warehouse", "error", err)
	return newFailure(http.StatusInternalServerError, "the warehouse could not be opened; the catalog's log has the cause")
}

func sendError(w http.ResponseWriter, err error) {
	answer, ok := errors.AsType[*failure](err)
	switch problem, refused := errors.AsType[*web.Problem](err); {
	case ok:
	case !refused:
		answer = newFailure(http.StatusInternalServerError, err.Error())
	case problem.Status == http.StatusNotFound:
		answer = notFound("NoSuchTableException", "%s", problem.Detail)
	default:
		answer = newFailure(problem.Status, problem.Detail)
	}
	if answer.Code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = sendJSON(w, answer.Code, map[string]*failure{"error": answer})
}

// sendJSON fails only if it has sent nothing.
func sendJSON(w http.ResponseWriter, status int, answer any) error {
	body, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body)
	return nil
}
