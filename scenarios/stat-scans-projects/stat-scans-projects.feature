Feature: A stat that looks into every project
  sessionPersistence.stat() is given an id alone, and tries each project folder for it.

  Background:
    Given the bug under test is upstream-stat-linear

  @BR-04
  Scenario: Other projects add nothing to the cost of stat
    Given the store holds 12 v4 and 12 v3 sessions in 1 project
    When the cost of stat is measured
    And sessions are started in 9 more projects
    And the cost of stat is measured
    And sessions are started in 20 more projects
    And the cost of stat is measured
    Then the cost of stat has grown at most 2 times

  @BR-05 @control
  Scenario: One listing gives every header and size
    Given the store holds 14 v4, 137 v3 and 49 legacy sessions in 30 projects
    Then one call lists every stored session within 0.6 seconds, or on a real host 2,000 file operations
