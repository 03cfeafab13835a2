@BR-03
Feature: A search that fails as a whole
  sessionQuery.searchSessions() throws SESSION_QUERY_PERSISTENCE_FAILED. The list of known issues that first described
  it, hermes-dsh-bridge's, blamed locate(). That is not the cause: the search works where locate() is wrong, and fails
  where locate() is right.

  Background:
    Given the bug under test is upstream-search-persistence-failed
    And the store holds 2 v4 and 22 legacy sessions in 4 projects
    And 24 stored sessions mention "蓝鲸计划"
    And session search is turned on

  Scenario: One log cannot be migrated
    Given 1 stored log cannot be migrated
    Then the host's search finds every stored session that mentions "蓝鲸计划"

  Scenario: A session is written during the search
    Given reading the store takes time
    And the agent will work for 1 minute, with a step every 0.3 seconds
    When the web user sends a request
    Then the host's search finds every stored session that mentions "蓝鲸计划"

  @control
  Scenario: Wrong located paths do not fail a search
    Given reading the store takes time
    Then the host's search finds every stored session that mentions "蓝鲸计划"

  @host:format-v4
  Scenario: A right locate() does not save the search
    Given DSH has fixed upstream-locate-current-version
    And 1 stored log cannot be migrated
    Then the host's search finds every stored session that mentions "蓝鲸计划"
