@IN-08 @BR-08 @for:mcp @performance @counted
Feature: A list of sessions that keeps the disk busy
  Real DSH's files take no virtual time, so there the work is counted. One listing of this store is about 1,000 operations.

  Scenario: One row costs no more than a few listings
    Given the store holds 14 v4, 134 v3 and 49 legacy sessions in 30 projects
    And the host's file operations are counted
    When the client lists sessions, with a limit of 1
    Then the call succeeds
    And the host has made at most 5,000 file operations
