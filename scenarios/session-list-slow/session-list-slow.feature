@IN-08 @BR-11 @BR-12 @for:mcp @performance
Feature: A list of sessions that never comes
  Before 0.9.0, hermes-dsh-bridge asked DSH about each session apart, and read the whole log of each that it listed.
  Nothing was skipped and nothing failed. It was only slow.

  Scenario Outline: The list comes in time
    Given the store holds 14 v4, 134 v3 and 49 legacy sessions in 30 projects
    And the client gives up after <patience> seconds
    When the client lists sessions, with a limit of <limit>
    Then the answer comes within <seconds> seconds

    Examples:
      | limit | patience | seconds |
      | 1     | 20       | 1.5     |
      | 50    | 60       | 3       |
      | 50    | 20       | 3       |
